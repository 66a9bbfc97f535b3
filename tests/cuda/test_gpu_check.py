import re
import sys
import threading
import zipfile
from pathlib import Path

import pytest

from benchmarks import gpu_check, precisions, train_yolox
from benchmarks.gpu_check import Stage, Step
from darknet_py.training.job import prepare
from darknet_py.training.settings import Settings
from tests.training.pets import Pets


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
        Stage([[slow], [broken, told]], 0),
        Stage([[Step("imports", ["-c", imports])]], 200),
        Stage([[Step("left out", ["-c", ""])]], 300),
    ]
    run = gpu_check.run
    monkeypatch.setattr(
        gpu_check,
        "run",
        lambda step, seconds, *rest: run(step, 0.1 if step.name == "slow" else seconds, *rest),
    )
    monkeypatch.setattr(gpu_check, "stages", lambda *_: stages)
    monkeypatch.setattr(gpu_check, "ROOT", tmp_path)
    monkeypatch.setattr(sys, "argv", ["gpu_check.py", "--only", "slow", "broken", "told", "imports"])
    monkeypatch.setenv("OUT", str(tmp_path / "out"))

    assert gpu_check.main() == 1
    summary = [line.split(" (")[0] for line in capsys.readouterr().out.splitlines()[-4:]]
    assert summary == ["slow: OUT OF TIME", "broken: FAILED", "told: passed", "imports: passed"]
    assert (tmp_path / "out" / "imports.txt").read_text().split() == ["True", "False"]
    flag, seconds = (tmp_path / "out" / "told.txt").read_text().split()
    assert flag == "--within" and 300 < float(seconds) < gpu_check.TOTAL_SECONDS - 200


def test_only_what_is_not_timed_runs_side_by_side():
    untimed, *timed = gpu_check.stages([])
    assert len(untimed.lanes) == 4
    names = [[step.name for lane in stage.lanes for step in lane] for stage in timed]
    assert names == [["whole-train"], ["first-use"], ["benchmark"]]
    assert sum(stage.reserved_seconds for stage in timed) < 0.6 * gpu_check.TOTAL_SECONDS


def test_a_whole_run_is_timed_against_bare_steps(tmp_path, monkeypatch, capsys):
    pets = Pets(tmp_path / "my pets")
    pets.write_cfg(max_batches=9)
    words = ["--only", "whole-train", "--device", "cpu", "--train", str(pets.cfg), str(pets.data)]
    monkeypatch.setattr(sys, "argv", ["gpu_check.py", *words])
    monkeypatch.setenv("OUT", str(tmp_path / "out"))
    assert gpu_check.main() == 0
    assert re.search(r"Over [1-4] iterations, a run reaches \d+% of the bare rate", capsys.readouterr().out)
    assert not pets.backup.exists()


def test_a_timed_run_ends_at_its_limit_and_is_judged_by_its_rate(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(gpu_check.ROOT / "benchmarks")
    from whole_train import report, timed_run

    pets = Pets(tmp_path)
    pets.write_cfg(max_batches=1000)
    settings = Settings(cfg=pets.cfg, data=pets.data, device="cpu", backup=pets.backup)
    steps = timed_run(settings, 2, 0).steps
    assert [step.iteration for step in steps] == [3]
    assert "2.0 images/s" in report(steps, 2, 1)[0]
    assert report(steps, 2, 1)[-1].endswith("50% of the bare rate. The aim, 90%, is MISSED.")
    assert report(steps, 2, 1.9)[-1].endswith("is met.")


def test_with_no_dataset_a_whole_run_gets_generated_images_and_says_so(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(gpu_check.ROOT / "benchmarks")
    import whole_train

    monkeypatch.setattr(whole_train, "find_bccd", lambda: None)
    monkeypatch.setattr(whole_train, "_PICTURES", 5)
    (cfg, data), images = whole_train.default_files(tmp_path)
    cfg.write_text(cfg.read_text().replace("batch=64", "batch=2"))
    job = prepare(Settings(cfg=cfg, data=data, device="cpu", backup=tmp_path / "backup"))
    assert "generated" in images and job.model.architecture.net.mosaic
    assert len(job.train) == 5 and all(len(sample.boxes) for sample in job.train)


def test_the_first_use_is_timed_in_a_cache_of_its_own_for_each_command(tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(gpu_check.ROOT / "benchmarks")
    import end_to_end

    caches, seconds = [], end_to_end.seconds

    def with_the_full_cache(command, **environment):
        """Compiling would take most of a minute."""
        caches.append(environment["DARKNET_PY_CACHE"])
        assert not any(Path(caches[-1]).iterdir())
        return seconds(command) if caches.count(caches[-1]) == 1 else 0

    (step,) = gpu_check.stages([str(Pets(tmp_path).cfg)], "cpu")[2].lanes[0]
    monkeypatch.setattr(end_to_end, "seconds", with_the_full_cache)
    monkeypatch.setattr(sys, "argv", step.arguments)
    end_to_end.main()
    assert caches[0] == caches[1] != caches[2] == caches[3]
    assert re.findall("With an empty cache, (.*):", capsys.readouterr().out) == ["detect", "a training step"]


def test_the_peer_compiles_side_by_side_where_there_is_room(monkeypatch, capsys):
    monkeypatch.syspath_prepend(gpu_check.ROOT / "benchmarks")
    import compare_gpu

    together = threading.Barrier(4, timeout=60)
    monkeypatch.setattr(compare_gpu, "available_cores", lambda: 16)
    monkeypatch.setattr(compare_gpu, "measure", lambda *_: compare_gpu.Figures(together.wait(), 0))
    compare_gpu.compile_side_by_side([compare_gpu.Work("net", True, 1)] * 4, "cuda", 78 * 2**30, 0)
    assert capsys.readouterr().out.count(": compiled") == 4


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


def test_a_yolox_must_learn_alike_in_both_precisions():
    assert train_yolox.problem([80.0, 30.0], [80.0, 33.0]) is None
    assert "Half precision" in train_yolox.problem([80.0, 30.0], [80.0, 40.0])
    for single, half in ([80.0, 79.0], [80.0, 79.0]), ([80.0, 30.0], [80.0, float("nan")]):
        assert "did not fall" in train_yolox.problem(single, half)


@pytest.mark.parametrize("cfg", ["yolox-nano", "yolox-tiny", "yolox-s"])
def test_a_yolox_is_timed_as_it_is_imported_and_trained_with_batch_norm(cfg, monkeypatch):
    monkeypatch.syspath_prepend(gpu_check.ROOT / "benchmarks")
    from contender import Work

    def without_norm(work):
        nodes = work.architecture().nodes
        return [node.index for node in nodes if node.name == "convolutional" and len(node.parameters) == 2]

    trained = Work(cfg, True, 2)
    assert without_norm(trained) == [node.index - 1 for node in trained.architecture().heads]
    assert without_norm(Work(cfg, False, 1)) == without_norm(Work(cfg, True, 2, folded=True))
    assert len(without_norm(Work(cfg, False, 1))) > 70 and not trained.architecture().frozen_layers
