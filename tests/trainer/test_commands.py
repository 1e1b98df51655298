"""`posweep bench` and `posweep doctor`."""

import json
import statistics

import pytest

SMALL = "{seq_len: 40, model: {layers: 1, width: 16}, train: {batch_tokens: 120}, device: cpu}"


def bench(posweep, *shapes, steps=1, ranks=None, threads=1):
    options = [word for shape in shapes for word in ("--shape", shape)]
    options += ["--steps", steps, "--threads", threads, "--json"]
    result = posweep("bench", *options, ranks=ranks)
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_bench_reports_one_run_over_all_ranks(posweep):
    (figures,) = bench(posweep, SMALL, steps=3, ranks=2)
    assert len(figures["step_seconds"]) == 3
    median = statistics.median(figures["step_seconds"])
    assert figures["tokens_per_second"] == pytest.approx(120 / median)
    assert figures["flops_per_token"] == 6 * (12 * 16**2 + 256 * 16) + 6 * 40 * 16


def test_bench_profiles_two_steps_that_it_does_not_time(posweep, tmp_path):
    trace = tmp_path / "trace.json"
    done = posweep("bench", "--shape", SMALL, "--steps", 3, "--json", "--profile", trace)
    assert len(json.loads(done.stdout)["step_seconds"]) == 3
    names = [event["name"] for event in json.loads(trace.read_text())["traceEvents"]]
    assert names.count("aten::clamp_min") == 2
    assert list(tmp_path.iterdir()) == [trace]


def test_the_librarys_kernels_leave_ours_out_on_a_cpu(posweep):
    ours, library = bench(posweep, SMALL, SMALL.replace("120", "120, kernels: library"))
    assert ours["execution"]["attention"] == "tiled"
    assert library["execution"]["attention"] == "cpu-flash"


def test_bench_names_the_nearest_shape(posweep):
    result = posweep("bench", "--shape", "tinny", check=False)
    assert result.returncode == 2
    assert "did you mean 'tiny'?" in result.stderr


@pytest.mark.parametrize(
    "shape",
    [
        "seq_len: 1024, model: {layers: 8, width: 256}, train: {batch_tokens: 1024}",
        "seq_len: 64, model: {layers: 4, width: 768}, train: {batch_tokens: 64}",
        "seq_len: 256, vocabulary: 50257, model: {width: 128}, train: {batch_tokens: 256}",
    ],
)
def test_the_planned_memory_is_within_a_quarter_of_the_peak(posweep, shape):
    (figures,) = bench(posweep, f"{{device: cpu, {shape}}}")
    assert figures["estimated_mib"] == pytest.approx(figures["peak_mib"], rel=0.25)


def test_the_planned_memory_counts_each_threads_share(posweep):
    shape = (
        "{device: cpu, seq_len: 512, model: {layers: 8, width: 256}, train: {batch_tokens: 2048}}"
    )
    (figures,) = bench(posweep, shape, threads=2)
    assert figures["estimated_mib"] == pytest.approx(figures["peak_mib"], rel=0.25)


def test_attention_memory_is_linear_in_length(posweep):
    shapes = [
        f"{{device: cpu, seq_len: {length}, encoding: t5, train: {{batch_tokens: {length}}},"
        " model: {layers: 1, width: 16, heads: 1}}"
        for length in (1024, 16384)
    ]
    short, long = bench(posweep, *shapes)
    assert long["peak_mib"] - short["peak_mib"] < 64  # one matrix of scores would take 1024


def test_doctor_checks_an_allocation(posweep, tmp_path):
    lines = posweep("doctor", "--out", tmp_path / "new", ranks=2).stdout.splitlines()
    assert all(line.startswith("ok") for line in lines)
    for subject in ("ranks", "threads", "output folder", "device", "collective", "encoding t5"):
        assert any(line[2:].strip().startswith(subject) for line in lines), subject
    assert not list(tmp_path.iterdir())


def test_doctor_names_what_is_wrong(posweep, tmp_path):
    (tmp_path / "file").touch()
    no_gpu = {"CUDA_VISIBLE_DEVICES": ""}
    result = posweep(
        "doctor", "--out", tmp_path / "file", "--device", "cuda", env=no_gpu, check=False
    )
    assert result.returncode == 1
    failures = [line for line in result.stdout.splitlines() if line.startswith("FAILED")]
    assert "Not a directory" in failures[0]
    assert "device is cuda, but" in failures[1]
