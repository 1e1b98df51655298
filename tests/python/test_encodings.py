"""Encodings in Python, through the program. tests/reference holds their values to PyTorch's."""

import json
import shutil
import signal
import textwrap

import pytest

from tests import program
from tests.python.examples import EXAMPLES

HEAD = "import posweep, torch\nclass Mine(posweep.Encoding):\n"


def entry(sweep, name, **options):
    (sweep.file.parent / f"{name}.py").write_text(EXAMPLES[name]["source"])
    return {"name": name, "type": "python", "file": f"{name}.py", "class": name, **options}


def write_class(path, body):
    path.write_text(HEAD + textwrap.indent(textwrap.dedent(body).strip(), "    ") + "\n")
    return path


@pytest.mark.parametrize(("ranks", "threads"), [(None, 2), (2, 1)])
def test_a_twin_has_the_loss_and_kernel_of_the_built_in(sweep, ranks, threads):
    encodings = ["rope", entry(sweep, "Rotary"), "alibi", entry(sweep, "Alibi") | {"name": "twin"}]
    sweep.edit(encodings=encodings, parallel={"ranks_per_run": 2}, eval={"length_multiples": [3]})
    sweep.run("--threads", threads, ranks=ranks)
    losses = [float(row["value"]) for row in sweep.table("metrics") if row["metric"] == "loss"]
    assert len(losses) == 12
    assert losses[3:6] + losses[9:] == pytest.approx(losses[:3] + losses[6:9], abs=1e-5)
    assert sweep.logs().count("attention: tiled") == 4


def test_bench_reads_the_file_and_takes_the_kernel_of_the_built_in(posweep, tmp_path):
    file = tmp_path / "mine.py"
    file.write_text(EXAMPLES["Alibi"]["source"])

    def execution(encoding):
        shape = {"seq_len": 16, "model": {"layers": 1, "width": 16}, "encoding": encoding}
        done = posweep("bench", "--shape", json.dumps(shape), "--steps", 1, "--json")
        return json.loads(done.stdout)["execution"]

    assert execution({"type": "python", "file": str(file), "class": "Alibi"}) == execution("alibi")


def test_first_values_and_draws_survive_a_resume_and_more_ranks(sweep):
    sweep.edit(encodings=[entry(sweep, "Jittered")])
    started = sweep.start_training()
    started.process.send_signal(signal.SIGINT)
    assert started.end()[0] == 75
    assert sweep.newest_checkpoint() == 1
    sweep.run()
    whole = sweep.run_elsewhere("whole")
    assert sweep.curve() == whole.curve()
    shared = sweep.run_elsewhere("shared", "--set", "parallel.ranks_per_run=2", ranks=2)
    assert float(shared.column("loss")[0]) == pytest.approx(float(whole.column("loss")[0]), 1e-4)


def test_an_edit_trains_anew_and_stored_code_runs_only_on_request(sweep, tmp_path):
    sweep.edit(encodings=[entry(sweep, "Plateau")], train={"steps": 2})
    file, mark = tmp_path / "Plateau.py", tmp_path / "executed"
    file.write_text(file.read_text() + f"open({str(mark)!r}, 'w').close()  # é\n")
    sweep.run()
    (run,) = [path.parent for path in sweep.files("final.h5")]
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert "0 to train" in program.run("plan", sweep.file, "--out", sweep.path).stdout
    file.write_bytes(file.read_bytes().replace(b"1, 8", b"1, 4"))
    assert "1 to train" in program.run("plan", sweep.file, "--out", sweep.path).stdout

    file.unlink()
    mark.unlink()
    sweep.status()
    program.run("report", sweep.path)
    for command in ["eval", run], ["plan", sweep.path / "sweep.yaml"]:
        refused = program.run(*command, check=False)
        assert (refused.returncode, "--trust-code" in refused.stderr) == (2, True)
        assert f"open({str(mark)!r}" in refused.stderr
    for name in "Plateau.py", "config.json":
        edited = shutil.copytree(run, tmp_path / name.lower().replace(".", "-")) / name
        edited.write_text(edited.read_text().replace("open(", "# open("))
        assert "differs" in program.run("eval", edited.parent, "--trust-code", check=False).stderr
    assert not mark.exists()
    copy = shutil.copytree(run, tmp_path / "copy")
    assert sweep.column("loss")[0][:8] in program.run("eval", copy, "--trust-code", "--csv").stdout


def test_one_hook_works_in_every_precision(sweep, tmp_path):
    body = """
        def __init__(self, shape):
            super().__init__()
            self.plain = torch.nn.Linear(shape.head_width, shape.head_width)
            self.gate = torch.nn.Linear(shape.width, 1)
            self.register_buffer("mix", torch.eye(shape.head_width).flip(0))
        def transform(self, queries, keys, context):
            gate = self.gate(context.input.float()).sigmoid()[:, None]
            return self.plain(queries) * gate, keys.float() @ self.mix @ torch.eye(keys.shape[3])"""
    file = write_class(tmp_path / "mine.py", body)
    assert "FAILED" not in program.run("doctor", file).stdout
    sweep.edit(encodings=[{"name": "mine", "type": "python", "file": "mine.py"}])
    sweep.run()
    rounded = sweep.run_elsewhere("bf16", "--set", "train.precision=bf16")
    assert float(rounded.column("loss")[0]) == pytest.approx(float(sweep.column("loss")[0]), 0.01)


def test_a_fault_that_only_training_meets_names_its_line(sweep, tmp_path):
    body = """
        def embed(self, tokens, context):
            index = context.places() + (len(tokens) > 2)
            return tokens + torch.ones(context.length, 1)[index]"""
    write_class(tmp_path / "mine.py", body)
    sweep.edit(encodings=[{"name": "mine", "type": "python", "file": "mine.py"}])
    said = sweep.run("--threads", 1, check=False).stderr
    assert "mine.py, Mine, embed, on a window of 16 tokens, line 5: index 16" in said


MISTAKES = {
    "sees later tokens": """
        def transform(self, queries, keys, context):
            return queries * context.input.mean((1, 2))[:, None, None, None], keys""",
    "line 4, in embed\n    return tokens + self.missing": """
        def embed(self, tokens, context):
            return tokens + self.missing""",
    "distance_bias: expected a bias of shape [H, N] = [2, 16], but it gave [16]": """
        def distance_bias(self, distances, context):
            return -distances""",
    "looks at a tensor's values": """
        def embed(self, tokens, context):
            return tokens if tokens.sum() > 0 else -tokens""",
    "use context.random": """
        def embed(self, tokens, context):
            return tokens + torch.randn_like(tokens)""",
    "hooks keep no state": """
        calls = 0
        def embed(self, tokens, context):
            self.calls += 1
            return tokens * self.calls""",
    "is no parameter of the module": """
        gains = [torch.nn.Parameter(torch.ones(1))]
        def embed(self, tokens, context):
            return tokens * self.gains[0]""",
    "in place": """
        def embed(self, tokens, context):
            return tokens.add_(1)""",
    "overrides no hook": """
        def distance_bais(self, distances, context):
            return None""",
    "SyntaxError": "def embed(self tokens): pass",
}


def test_mistakes_are_named_before_anything_is_written(sweep, tmp_path):
    sweep.edit(encodings=[{"name": "mine", "type": "python", "file": "mine.py"}])
    message = list(MISTAKES)[1]
    write_class(tmp_path / "mine.py", MISTAKES[message])
    done = sweep.run(check=False)
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
    assert not sweep.path.exists()
    sweep.edit(encodings=[entry(sweep, "Plateau", raech=3)])
    assert "did you mean 'reach'" in sweep.run(check=False).stderr


def test_doctor_passes_the_sound_and_names_each_fault(tmp_path):
    faults = {
        "change what earlier ones get": """
            def embed(self, tokens, context):
                return tokens - tokens.mean(1, keepdim=True)""",
        "encoding.gain has a gradient that is not the slope": """
            def __init__(self, shape):
                super().__init__()
                self.gain = torch.nn.Parameter(torch.ones(1))
            def embed(self, tokens, context):
                return tokens * self.gain * self.gain.detach()""",
        "different first values": """
            def __init__(self, shape):
                super().__init__()
                self.gain = torch.nn.Parameter(torch.tensor(__import__("time").time() % 1))
            def embed(self, tokens, context):
                return tokens * self.gain""",
        **{message.replace("16]", "48]"): body for message, body in MISTAKES.items()},
    }
    files = [write_class(tmp_path / f"f{i}.py", body) for i, body in enumerate(faults.values())]
    done = program.run("doctor", *files, check=False)
    assert done.returncode == 1
    said = " ".join(done.stdout.split())
    assert [fault for fault in faults if " ".join(fault.split()) not in said] == []

    (tmp_path / "mine.py").write_text(EXAMPLES["Plateau"]["source"])
    assert "agree with finite differences: 1" in program.run("doctor", tmp_path / "mine.py").stdout
