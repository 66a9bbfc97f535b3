import os
import pickle
import signal
import subprocess
import sys
from contextlib import closing, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image

from darknet_py.architecture import Architecture
from darknet_py.dataset import loader, workers
from darknet_py.dataset.augment import Augmenter
from darknet_py.dataset.loader import batches, loader_processes
from darknet_py.dataset.multiscale import BatchShape
from darknet_py.dataset.samples import Sample
from darknet_py.dataset.store import ImageStore
from darknet_py.errors import DarknetError

pytestmark = pytest.mark.skipif(os.name != "posix", reason="Windows loads on threads")

UNGUARDED_SCRIPT = """
import itertools, pickle, signal, sys
from darknet_py.dataset.loader import batches
for number in signal.SIGINT, signal.SIGTERM:
    signal.signal(number, lambda *_: None)
def shape(iteration):
    if iteration == 1:
        print("started", flush=True)
    return 64, 48, 4
with open(sys.argv[1], "rb") as file:
    loader = batches(pickle.load(file), shape, itertools.count(1), processes=1)
while True:
    print(next(loader).iteration, flush=True)
    input()
"""


@pytest.fixture
def augmenter(tmp_path):
    rng, samples = np.random.default_rng(0), []
    for index in range(4):
        samples.append(Sample(tmp_path / f"{index}.jpg", np.array([[index, 0.5, 0.5, 0.4, 0.6]], np.float32)))
        Image.fromarray(rng.integers(0, 256, (40, 56, 3), np.uint8)).save(samples[-1].image)
    architecture = Architecture.load(Path("yolov4-tiny"))
    net = replace(architecture.net, mosaic=True, subdivisions=3, blur=5, gaussian_noise=9)
    return Augmenter(samples, net, architecture.head, 7, ImageStore(3, 0))


def shape(iteration):
    return BatchShape(32 * (1 + iteration % 3), 48, 21)


def running():
    return [each for each in psutil.Process().children() if workers._PROGRAM in command_of(each)]


def command_of(process):
    with suppress(psutil.NoSuchProcess):
        return process.cmdline()
    return []


@pytest.mark.parametrize(("part", "rows"), [(None, slice(None)), (range(1, 2), slice(7, 14))])
def test_the_batches_are_those_of_threads_and_a_lost_image_is_announced_once(augmenter, caplog, part, rows):
    augmenter.samples[1].image.unlink()
    made = list(batches(augmenter, shape, range(1, 7), part=part, processes=2))
    (warning,) = caplog.messages
    assert "1.jpg" in warning and "Training goes on" in warning
    assert not running()
    for ours, theirs in zip(made, batches(augmenter, shape, range(1, 7), 2, part), strict=True):
        assert ours.iteration == theirs.iteration and ours.truth.any()
        np.testing.assert_array_equal(ours.images[rows], theirs.images[rows])
        np.testing.assert_array_equal(ours.truth, theirs.truth)


def test_images_that_all_vanish_are_an_error(augmenter):
    for sample in augmenter.samples:
        sample.image.unlink()
    with pytest.raises(DarknetError, match=r"2 of its images .*\.jpg"):
        next(batches(augmenter, shape, count(1), processes=1))
    assert not running()


def test_a_killed_worker_is_an_error(augmenter):
    with closing(batches(augmenter, lambda _: (416, 416, 3), count(1), processes=2)) as loading:
        next(loading)
        running()[0].kill()
        with pytest.raises(DarknetError, match="loads images was killed by signal 9"):
            list(loading)
    assert not running()


def test_a_python_that_cannot_start_is_an_error(augmenter, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "gone"))
    with pytest.raises(DarknetError, match="Cannot start 2 processes"):
        next(batches(augmenter, shape, count(1), processes=2))


def test_the_workers_share_the_budget(augmenter, monkeypatch):
    setups = []
    monkeypatch.setattr(workers, "_Worker", lambda setup, _: setups.append(pickle.loads(setup)))
    workers.Workers(replace(augmenter, store=ImageStore(3, 1000)), 4)
    assert [setup.store.budget for setup in setups] == [250] * 4


def test_a_worker_is_light_outlasts_signals_to_the_group_and_ends_with_its_parent(augmenter, tmp_path):
    script, setup = tmp_path / "script.py", tmp_path / "setup"
    script.write_text(UNGUARDED_SCRIPT)
    setup.write_bytes(pickle.dumps(replace(augmenter, store=workers._ReportingStore(3, 0))))
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    words = [sys.executable, script, setup]
    with subprocess.Popen(words, **pipes, bufsize=0, start_new_session=True) as parent:
        try:
            for expected in "started", *range(1, 7):
                assert parent.stdout.readline().decode() == f"{expected}\n"
                os.killpg(parent.pid, signal.SIGINT)
                os.killpg(parent.pid, signal.SIGTERM)
                parent.stdin.write(b"\n")
            (worker,) = psutil.Process(parent.pid).children()
            if sys.platform == "linux":
                libraries = " ".join(each.path for each in worker.memory_maps())
                assert "/cv2/" in libraries
                assert not any(name in libraries for name in ("/numba/", "/llvmlite/", "libcuda", "/mpi4py/"))
        finally:
            parent.kill()
        assert parent.stderr.read() == b""  # It returns once the worker, which shares this pipe, has ended.


@pytest.mark.parametrize(
    ("device", "cores", "gib", "ranks", "expected"),
    [
        ("cpu", 16, 64, 1, 0),
        ("cuda:0", 3, 64, 1, 0),
        ("cuda:0", 16, 64, 1, 16),
        ("cuda:0", 96, 64, 1, 32),
        ("cuda:0", 16, 4, 2, 6),
        ("cuda:0", 16, 1, 1, 0),
    ],
)
def test_processes_are_for_a_gpu_with_cores_and_memory(monkeypatch, device, cores, gib, ranks, expected):
    monkeypatch.setattr(loader, "available_cores", lambda: cores)
    monkeypatch.setattr(loader, "available_bytes", lambda: gib * 2**30)
    assert loader_processes(device, 100_000, ranks) == expected
