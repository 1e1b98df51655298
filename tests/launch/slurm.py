"""A real Slurm of two nodes, on loopback, with all of its files in a temporary folder."""

import contextlib
import ipaddress
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from tests import program
from tests.launch.sweeps import wait_until

SEARCH_PATH = f"{os.environ['PATH']}:/usr/sbin"
HOST = socket.gethostname().partition(".")[0]

# Ranks find each other in shared memory only on a node that has its host's name.
CONFIG = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
AuthInfo=socket={folder}/munge.sock,cred_expire=5
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
TmpFS={folder}/spool-%n
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
KillWait=10
MaxArraySize=2
ReturnToService=2
NodeName={host} NodeAddr=127.0.0.1 Port={ports[1]} CPUs=4
NodeName=b NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[2]} CPUs=4
PartitionName=p Nodes={host} Default=YES
PartitionName=both Nodes=ALL
"""


def why_not():
    """The reason that no Slurm can be started here, if there is one."""
    for name in ("munged", "mungekey", "slurmctld", "slurmd", "sbatch"):
        if not shutil.which(name, path=SEARCH_PATH):
            return f"{name} is not installed"
    if os.geteuid() != 0:
        return "starting Slurm takes root"
    with contextlib.suppress(OSError):
        if ipaddress.ip_address(socket.gethostbyname(HOST)).is_loopback:
            return None
    return "Slurm listens on the host name's address, which is not loopback"


def free_ports(count):
    with contextlib.ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


class Slurm:
    def __init__(self, folder):
        # Variables of a cluster that the tests run on must not lead its commands there.
        inherited = [name for name in os.environ if name.startswith(("SLURM", "SBATCH", "SQUEUE"))]
        self.env = dict.fromkeys(inherited) | {"SLURM_CONF": folder / "slurm.conf"}

    def call(self, *command, check=True, env=None):
        return subprocess.run(
            [str(word) for word in command],
            env=program.environment(self.env | (env or {})),
            capture_output=True,
            text=True,
            check=check,
        ).stdout

    def jobs(self, *options):
        return self.call("squeue", "--noheader", "--array", "--format=%i", *options).split()

    def drain(self):
        wait_until(lambda: not self.jobs() or time.sleep(0.3), "Slurm's queue to empty")

    def cancel_all(self):
        if jobs := self.jobs():
            self.call("scancel", *jobs, check=False)
        self.drain()


@contextlib.contextmanager
def running_slurm():
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-")))
        slurm = Slurm(folder)
        config = CONFIG.format(host=HOST, folder=folder, ports=free_ports(3))
        (folder / "slurm.conf").write_text(config)
        (folder / "state").mkdir()
        folder.chmod(0o711)

        def start(name, *options):
            daemon = subprocess.Popen(
                [shutil.which(name, path=SEARCH_PATH), *options],
                env=program.environment(slurm.env),
                stdin=subprocess.DEVNULL,
                stdout=stack.enter_context((folder / f"{name}.log").open("a")),
                stderr=subprocess.STDOUT,
            )
            stack.enter_context(daemon)
            stack.callback(daemon.terminate)

        slurm.call(shutil.which("mungekey", path=SEARCH_PATH), "-c", "-k", folder / "munge.key")
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        start("munged", "--foreground", f"--socket={folder}/munge.sock", *files)
        wait_until((folder / "munge.sock").exists, "munged")
        start("slurmctld", "-D")
        start("slurmd", "-D", "-N", HOST)
        start("slurmd", "-D", "-N", "b")
        wait_until(lambda: slurm.call("sinfo", "-h", "-o%t", check=False) == "idle\n", "the nodes")
        stack.callback(slurm.cancel_all)
        yield slurm
