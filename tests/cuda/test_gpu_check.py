import sys
import zipfile

import pytest

from benchmarks import gpu_check, precisions
from benchmarks.gpu_check import Stage, Step


def test_carried_wheels_fill_gaps_and_a_failed_or_slow_step_does_not_stop_the_rest(
    tmp_path, monkeypatch, capsys
):
    (tmp_path / "carry").mkdir()
    for name in ("only_carried", "click"):
        with zipfile.ZipFile(tmp_path / "carry" / f"{name}-1.0-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{name}/__init__.py", "CARRIED = True")
    imports = "import click, only_carried; print(only_carried.CARRIED, hasattr(click, 'CARRIED'))"
    slow, broken = Step("slow", ["-c", "import time; time.sleep(600)"]), Step("broken", ["-c", "exit(3)"])
    told = Step("told", ["-c", "import sys; print(*sys.argv[1:])"], takes_limit=True)
    stages = [
        Stage([slow, broken, told], 0),
        Stage([Step("imports", ["-c", imports])], 200),
        Stage([Step("left out", ["-c", ""])], 300),
    ]
    run = gpu_check.run
    monkeypatch.setattr(
        gpu_check,
        "run",
        lambda step, seconds, *rest: run(step, 0.1 if step.name == "slow" else seconds, *rest),
    )
    monkeypatch.setattr(gpu_check, "stages", lambda files: stages)
    monkeypatch.setattr(gpu_check, "ROOT", tmp_path)
    monkeypatch.setattr(sys, "argv", ["gpu_check.py", "--only", "slow", "broken", "told", "imports"])
    monkeypatch.setenv("OUT", str(tmp_path / "out"))

    assert gpu_check.main() == 1
    summary = [line.split(" (")[0] for line in capsys.readouterr().out.splitlines()[-4:]]
    assert summary == ["slow: OUT OF TIME", "broken: FAILED", "told: passed", "imports: passed"]
    assert (tmp_path / "out" / "imports.txt").read_text().split() == ["True", "False"]
    flag, seconds = (tmp_path / "out" / "told.txt").read_text().split()
    assert flag == "--within" and 300 < float(seconds) < gpu_check.TOTAL_SECONDS - 200


@pytest.mark.parametrize(
    ("single", "half", "passes"),
    [(0.85, 0.83, True), (0.85, 0.81, False), (0.0, 0.0, False), (0.85, float("nan"), False)],
)
def test_half_precision_must_end_near_a_float32_run_that_learned(single, half, passes):
    assert (precisions.problem(single, half) is None) == passes


def test_the_benchmark_times_whole_turns_and_judges_both_time_and_memory(monkeypatch):
    monkeypatch.syspath_prepend(gpu_check.ROOT / "benchmarks")
    from compare_gpu import Engine, Figures, Work, report, time, timed

    queued, clock = [], [0.0]

    def synchronize():
        clock[0] += sum(queued)
        queued.clear()

    with monkeypatch.context() as patch:
        patch.setattr(time, "perf_counter", lambda: clock[0])
        assert timed(Engine(lambda: queued.append(0.25), synchronize, lambda: 7), 8, 1) == (250, 7)

    def verdict(train, half):
        found = {"darknet-py half": half, "torch": Figures(10, 100), "torch.compile": "out of time"}
        return report(Work("net", train, 1), found)[-1].split()[-1]

    assert verdict(True, Figures(10, 100)) == verdict(False, Figures(5, 100)) == "met."
    assert verdict(True, Figures(1, 101)) == verdict(False, Figures(6, 1)) == "MISSED."
