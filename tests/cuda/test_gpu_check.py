import sys
import zipfile

from benchmarks import gpu_check
from benchmarks.gpu_check import Step


def test_carried_wheels_fill_gaps_and_a_failed_or_slow_step_does_not_stop_the_rest(
    tmp_path, monkeypatch, capsys
):
    (tmp_path / "carry").mkdir()
    for name in ("only_carried", "click"):
        with zipfile.ZipFile(tmp_path / "carry" / f"{name}-1.0-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{name}/__init__.py", "CARRIED = True")
    imports = "import click, only_carried; print(only_carried.CARRIED, hasattr(click, 'CARRIED'))"
    steps = [
        Step("slow", ["-c", "import time; time.sleep(600)"], 0),
        Step("broken", ["-c", "raise SystemExit(3)"], 0),
        Step("imports", ["-c", imports], 0),
        Step("last", ["-c", ""], 0),
    ]
    run = gpu_check.run
    monkeypatch.setattr(
        gpu_check,
        "run",
        lambda step, seconds, *rest: run(step, 0.1 if step.name == "slow" else seconds, *rest),
    )
    monkeypatch.setattr(gpu_check, "steps", lambda work: {step.name: step for step in steps})
    monkeypatch.setattr(gpu_check, "ROOT", tmp_path)
    monkeypatch.setattr(sys, "argv", ["gpu_check.py", "--only", "slow", "broken", "imports"])
    monkeypatch.setenv("OUT", str(tmp_path / "out"))

    assert gpu_check.main() == 1
    summary = [line.split(" (")[0] for line in capsys.readouterr().out.splitlines()[-3:]]
    assert summary == ["slow: OUT OF TIME", "broken: FAILED", "imports: passed"]
    assert (tmp_path / "out" / "imports.txt").read_text().split() == ["True", "False"]
