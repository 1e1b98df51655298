"""The command `posweep`: finds torch's libraries, and becomes the C++ program."""

import importlib.util
import json
import os
import runpy
import signal
import sys
import sysconfig
from pathlib import Path
from typing import NoReturn

import certifi

PACKAGE = Path(__file__).parent


def describe(version: str, cuda: str | None) -> str:
    return f"torch {version}" + (f" (CUDA {cuda})" if cuda else "")


def interface(version: str, cuda: str | None) -> tuple[str, str]:
    """What must agree for symbols to be found: the release, and CUDA's major version."""
    return version.partition("+")[0], (cuda or "").partition(".")[0]


def torch_folder() -> Path:
    """Importing torch would take seconds, so this reads only its version."""
    built = json.loads((PACKAGE / "build.json").read_bytes())
    spec = importlib.util.find_spec("torch")
    found = "no torch"
    if spec and spec.origin:
        folder = Path(spec.origin).parent
        own = runpy.run_path(str(folder / "version.py"))
        version, cuda = own["__version__"], own["cuda"]
        # A build without CUDA runs on either kind.
        if interface(version, built["cuda"] and cuda) == interface(built["torch"], built["cuda"]):
            return folder
        found = describe(version, cuda)
    print(
        f"posweep: error: this posweep is built for {describe(built['torch'], built['cuda'])}, but "
        f"{sys.executable} has {found}; install that torch, or build a wheel for yours with "
        "scripts/build-wheel --torch VERSION (and --cpu for one without CUDA)",
        file=sys.stderr,
    )
    sys.exit(2)


def main() -> NoReturn:
    torch = torch_folder()
    nvidia = torch.parent / "nvidia"
    packages = ["cu[0-9]*", "cuda_runtime", "nccl"]  # the second is CUDA 12's name for the first
    libraries = [torch / "lib", *(lib for name in packages for lib in nvidia.glob(f"{name}/lib"))]
    inherited = os.environ.get("LD_LIBRARY_PATH")
    os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, [*map(str, libraries), inherited]))
    launcher = str(Path(sys.argv[0]).absolute())
    if launcher.endswith("__main__.py"):
        launcher = str(Path(sysconfig.get_path("scripts")) / "posweep")
    os.environ["POSWEEP_LAUNCHER"] = launcher
    os.environ.setdefault("POSWEEP_PYTHON", sys.executable)
    # The extra [mpi] puts Open MPI beside this command.
    if (mpi := Path(launcher).resolve().parents[1] / "lib" / "libmpi.so.40").exists():
        os.environ.setdefault("POSWEEP_OPEN_MPI", str(mpi))
    # The carried libcurl would look for certificates where it was built.
    if "SSL_CERT_FILE" not in os.environ:
        os.environ.setdefault("CURL_CA_BUNDLE", certifi.where())
    for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(PACKAGE / "bin" / "posweep", sys.argv)
