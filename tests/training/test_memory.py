import json
import re
import subprocess
import sys
import tracemalloc
from types import SimpleNamespace

import pytest

from darknet_py.errors import OutOfMemory
from darknet_py.layers.architecture import Architecture
from darknet_py.plan.budget import Need
from darknet_py.training import memory
from darknet_py.training.memory import MemoryNeed
from tests.cli.running import run

GIB = 2**30
CPU = SimpleNamespace(name="cpu")


def summary(pets):
    return json.loads(run("summary", pets.cfg, "--json", "-").stdout)


def check(pets, backend=CPU):
    return MemoryNeed.of(Architecture.load(pets.cfg)).check(backend, scoring=False)


@pytest.mark.usefixtures("no_chart")
@pytest.mark.parametrize(
    ("head", "net"),
    [({}, {}), ({"random": 1}, {"subdivisions": 2, "adam": 1, "dynamic_minibatch": 1})],
    ids=["plain", "random"],
)
def test_summary_announces_what_a_run_allocates(pets, monkeypatch, head, net):
    monkeypatch.setattr(MemoryNeed, "_image_cache", lambda *_: Need())  # So every image is sent.
    pets.write_cfg(head, **{"width": 384, "height": 384, "batch": 8, "max_batches": 5, **net})
    pets.train()  # The compiler's memory is not the network's.
    tracemalloc.start()
    try:
        pets.train()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert summary(pets)["training_bytes"] - memory.RUNTIME == pytest.approx(peak, rel=0.15)


def test_summary_says_why_a_cfg_cannot_train(pets):
    pets.write_cfg(policy="random")
    facts = summary(pets)
    assert facts["training_bytes"] is None and "policy=random" in facts["training_problem"]
    assert "It cannot be trained as it is." in run("summary", pets.cfg).stdout


def test_summary_loads_no_numba():
    script = "import sys; from darknet_py.cli.main import program\n"
    script += "program(['summary', 'yolov4-tiny'], standalone_mode=False); assert 'numba' not in sys.modules"
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert re.search(r"Training with batch=64 and subdivisions=1 needs \d\.\d\d GiB", output)


@pytest.mark.parametrize(
    ("host", "gpu", "keys"),
    [
        (8, None, ["subdivisions"]),
        (2, None, ["batch", "subdivisions"]),
        (64, 1, ["subdivisions"]),
        (2, 80, ["batch", "subdivisions"]),
    ],
)
def test_the_advice_fits_and_is_no_more_than_is_needed(pets, monkeypatch, host, gpu, keys):
    monkeypatch.setattr("darknet_py.plan.budget.available_bytes", lambda: host * GIB)
    backend = SimpleNamespace(name="cuda:0", free_bytes=lambda: gpu * GIB) if gpu else CPU
    large = {"batch": 512, "width": 1024, "height": 1024}
    pets.write_cfg(**large)
    with pytest.raises(OutOfMemory) as refusal:
        check(pets, backend)
    advice = {key: int(value) for key, value in re.findall(r"(\w+)=(\d+)", refusal.value.fix)}
    assert list(advice) == keys
    pets.write_cfg(**large | advice)
    check(pets, backend)
    bolder = (
        {"batch": 4 * advice["batch"]} if "batch" in advice else {"subdivisions": advice["subdivisions"] // 4}
    )
    pets.write_cfg(**large | advice | bolder)
    with pytest.raises(OutOfMemory):
        check(pets, backend)


def test_decoded_images_keep_to_the_memory_that_is_left(pets, monkeypatch):
    for free, least, most in (GIB // 2, 1, GIB // 8), (64 * GIB, 15 * GIB, 16 * GIB):
        monkeypatch.setattr("darknet_py.plan.budget.available_bytes", lambda free=free: free)
        assert least <= sum(check(pets)) <= most
        assert summary(pets)["image_cache_bytes"] == sum(check(pets))
    on_gpu = check(pets, SimpleNamespace(name="cuda:0", free_bytes=lambda: 4 * GIB))
    assert on_gpu == pytest.approx((2 * GIB, 16 * GIB), rel=0.02)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")
def test_train_refuses_under_a_real_limit(pets):
    pets.write_cfg(batch=64, width=1024, height=1024)
    script = "import os, resource; os.environ['OPENBLAS_NUM_THREADS'] = '1'\n"
    script += (
        "resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31)); from darknet_py.cli.main import main; main()"
    )
    words = [sys.executable, "-c", script, "train", pets.cfg, pets.data, "--device", "cpu"]
    result = subprocess.run(words, capture_output=True, text=True)
    assert result.returncode == 1
    assert re.fullmatch(
        r"Error: Not enough memory: .* [01]\.\d\d GiB is free\. Set .*subdivisions=.*\n", result.stderr
    )
