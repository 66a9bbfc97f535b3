"""The real driver's tests. test_gpu.py runs them in a process that has the stand-in."""

import gc
import logging
import operator
import re
import shutil
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest
from cuda.core._utils.cuda_utils import CUDAError
from numba.cuda.core.errors import NumbaPerformanceWarning

from darknet_py import Network, ops
from darknet_py.cuda import gpu, nccl, probe, toolchain
from darknet_py.cuda.emulator.driver import ptx_of
from darknet_py.cuda.kernel import KERNELS
from darknet_py.cuda.kernels.half import formats, product
from darknet_py.errors import DeviceError, OutOfMemory
from darknet_py.layers.architecture import Architecture
from darknet_py.ops.tensor import Tensor, vector
from darknet_py.runtime import devices
from darknet_py.runtime.model import Model
from darknet_py.selftest import cases, half
from darknet_py.selftest.runner import check_case
from tests.cuda.stand_in import CUDA, Result
from tests.runtime.test_golden import GOLDEN
from tests.system.test_compiling import leave_all_to_another_process


def unchecked(device="cuda"):
    return devices.open_backend(device, check_new_gpu=False)


def doubled(backend, values):
    x, y = Tensor.constant("x", values), Tensor.new("y", vector(len(values)))
    backend.compile([ops.Copy(x, y, 2.0)]).run()
    return backend.read(y).ravel().tolist()


def passed(index=0, half=None):
    return {path.name for path in devices._pass_marks(probe.survey().gpus[index], half).glob("*")} & set(
        KERNELS
    )


def forget(index=0, half=None):
    shutil.rmtree(devices._pass_marks(probe.survey().gpus[index], half), ignore_errors=True)


@pytest.mark.parametrize("half_type", [None, "bfloat16"])
def test_a_first_detection_compiles_and_checks_only_its_own_kernels_and_only_once(half_type, caplog):
    def detect():
        CUDA.finish_everything()
        CUDA.launches.clear()
        model = Model(Architecture.load("yolov4-tiny", (32, 32)), "auto", "half" if half_type else "float32")
        model.candidates(np.zeros((1, 32, 32, 3), np.uint8), 0.25)
        programs = [model._packer, *(entry.runnable.program for entry in model.programs._entries.values())]
        CUDA.finish_everything()
        names = {name for each in programs if each for op in each.kernels for name in op.split(" + ") if name}
        return names, len(CUDA.launches)

    forget(0, half_type)
    gpu._compiled.cache_clear()
    with caplog.at_level(logging.INFO), warnings.catch_warnings():
        warnings.simplefilter("error", NumbaPerformanceWarning)
        used, first = detect()
        assert passed(0, half_type) == used and gpu._compiled.cache_info().currsize == len(used)
        assert first - detect()[1] >= len(used)
    assert caplog.text.count("Checking the kernels on this Pretend A") == 1


def test_a_gpu_is_described():
    description = devices.describe(devices.open_backend("cuda"))
    assert re.match(r"cuda:0 \(Pretend A, sm_80, 1.0 GiB, 1.0 GiB free\)", description)


def test_a_wrong_kernel_is_refused_every_time_that_it_is_about_to_be_used(monkeypatch):
    forget(1)
    backend, prepare = devices.open_backend("cuda:1"), gpu.GpuDriver.prepare
    monkeypatch.setattr(
        gpu.GpuDriver,
        "prepare",
        lambda self, kernel, *rest: (lambda: None) if kernel.name == "copy" else prepare(self, kernel, *rest),
    )
    backend.compile([ops.Fill(Tensor.new("x", vector(3)))])
    for each in backend, backend, devices.open_backend("cuda:1"):
        with pytest.raises(
            DeviceError, match=r"cuda:1 \(Pretend B\) gives wrong results: .*copy.*--device cpu"
        ):
            doubled(each, np.ones(3))
    assert passed(1) == {"fill"}


def test_inputs_that_do_not_arrive_stop_the_first_use(monkeypatch):
    forget(1)
    monkeypatch.setattr(gpu.GpuDriver, "send", lambda *_: None)
    for _ in range(2):
        with pytest.raises(DeviceError, match="gives wrong results: replay: run 1"):
            devices.open_backend("cuda:1")


@pytest.mark.parametrize("index", [0, 1])
def test_a_process_with_no_gpu_compiles_what_the_gpu_loads(index, monkeypatch):
    driver, kernel = unchecked(f"cuda:{index}").driver, KERNELS["fill"]
    shutil.rmtree(toolchain.cache_folder() / kernel.name, ignore_errors=True)
    gpu._compiled.cache_clear()
    leave_all_to_another_process(monkeypatch)
    driver.compile([kernel])
    assert gpu._compiled.cache_info().currsize == 0
    with driver._context():
        assert sum(gpu._compiled(kernel, index).stats.cache_hits.values()) == 1
    x = Tensor.new("x", vector(3))
    backend = unchecked(f"cuda:{index}")
    backend.compile([ops.Fill(x, 2.0)]).run()
    assert backend.read(x).ravel().tolist() == [2, 2, 2]


def test_half_precision_kernels_are_cached(monkeypatch):
    case, name = half.half_cases("bfloat16")["conv-3x3-stride-2-and-batch-stats"], "mma_128x32_bf16"
    backend = devices.open_backend("cuda", "half", check_new_gpu=False)
    assert check_case(backend, case).passed

    # A kernel that is made again has another closure, as it has in another process.
    kernel = KERNELS[name]
    monkeypatch.delitem(KERNELS, name)
    again = product._make(formats.FORMATS[0], product.TILES[-1], transposed=False)
    with backend.driver._context():
        assert again is not kernel and sum(gpu._compiled(again, 0).stats.cache_hits.values()) == 1


def test_the_gpu_gets_the_ptx_that_the_emulator_runs():
    def instructions(ptx):
        return re.sub(
            r"_ZN[\w$]+|_cudapy_smem_\d+", "name", re.sub("//.*", "", ptx.split(".entry")[1])
        ).split()

    backend = unchecked()
    for name in ("product_128x32", "norm_act", "yolo_loss", "update"):
        with backend.driver._context():
            (ptx,) = gpu._compiled(KERNELS[name], 0).inspect_asm().values()
        assert instructions(ptx) == instructions(ptx_of(KERNELS[name]))


def doubler(backend, size=2):
    x, y = Tensor.new("x", vector(size)), Tensor.new("y", vector(size))
    program = backend.compile([ops.Copy(x, y, 2.0)])
    return lambda values: backend.exchange(program, {x: np.array(values)}, [y])[0].ravel().tolist()


def test_each_gpu_captures_and_replays_from_any_thread():
    backends = [unchecked("cuda:0"), unchecked("cuda:1"), unchecked("cuda:1")]
    values = np.arange(48.0).reshape(24, 2)
    CUDA.finish_everything()
    CUDA.launches.clear()
    jobs = [*map(doubler, backends), *(partial(doubled, backend) for backend in backends)] * 4
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(operator.call, jobs, values))
    assert results == (2 * values).tolist()
    assert sorted(CUDA.launches) == [0] * 8 + [1] * 16


def test_nccl_is_given_device_memory_and_the_kernels_stream_on_the_ranks_own_gpu():
    backend, whole, library, seen = unchecked("cuda:1"), Tensor.new("x", vector(8)), Mock(), []

    def allreduce(source, target, op, *, stream):
        interface = target.__cuda_array_interface__
        owner, _ = CUDA.allocations[interface["data"][0] - 2 * 4]
        seen.append((CUDA.device, owner, interface["shape"], stream.__cuda_stream__()))

    library.Communicator.init.return_value.allreduce = allreduce
    CUDA.finish_everything()
    CUDA.copies.clear()
    nccl.Group(library, backend, 2, 1, "name").allreduce(whole.window(2, vector(6)))
    CUDA.finish_everything()
    assert seen == [(1, 1, (6,), (0, int(backend.driver.stream.handle)))] and not CUDA.copies


def test_memory_that_is_collected_during_a_capture_is_freed_after_it():
    driver = unchecked().driver
    gc.collect()
    free = driver.free_bytes()
    garbage = [driver.allocate(100, zeroed=False) for _ in range(30)]  # More than Numba lets wait.
    driver.launch([driver.capture([garbage.clear])])
    assert driver.free_bytes() == free


@pytest.mark.parametrize("current", [[], [0]], ids=["no context", "another GPU's"])
def test_finalizers_free_memory_in_any_thread(current):
    driver = unchecked("cuda:1").driver
    gc.collect()
    driver.free_bytes()
    tables = CUDA.allocations, CUDA.pinned, CUDA.events
    before = [len(table) for table in tables]
    garbage = [(driver.allocate(100, zeroed=False), driver.pin(100), driver.event()) for _ in range(30)]

    def collect():
        CUDA.stack[:] = current
        garbage.clear()
        return CUDA.stack

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(collect).result() == current
    assert max(np.subtract([len(table) for table in tables], before)) <= 10  # Numba lets that many wait.
    driver.free_bytes()
    assert [len(table) for table in tables] == before


def test_a_capture_that_fails_is_ended():
    backend = unchecked()
    with pytest.raises(DeviceError, match="CUDA_ERROR_STREAM_CAPTURE"):
        backend.driver.capture([backend.driver.synchronize])
    assert doubled(backend, np.ones(2)) == [2, 2]


def test_graphs_events_and_pinned_memory_go_with_their_program():
    def held():
        backend.free_bytes()
        return [len(each) for each in (CUDA.executables, CUDA.events, CUDA.pinned, CUDA.graphs)]

    backend = unchecked()
    gc.collect()
    before, double = held(), doubler(backend)
    assert [double([n, 1]) for n in range(3)] == [[0, 2], [2, 2], [4, 2]]
    assert np.subtract(held(), before).tolist() == [1, 1, 2, 0]
    del double
    assert held() == before


def test_too_little_memory_to_pin_is_reported(monkeypatch):
    double = doubler(unchecked(), 1000)
    with monkeypatch.context() as patch, pytest.raises(OutOfMemory):
        patch.setattr(CUDA, "pinnable", 1000)
        double(np.ones(1000))
    assert double(np.ones(1000)) == [2] * 1000


def test_profile_times_each_op():
    x = Tensor.new("x", vector(5))
    backend = unchecked()
    seconds = backend.compile([ops.Fill(x, 2.0), ops.Copy(x, x, 3.0)]).profile()
    assert len(seconds) == 2 and backend.read(x).ravel().tolist() == [6.0] * 5


def test_memory_is_freed_with_its_buffer():
    backend = unchecked()
    gc.collect()
    free = backend.free_bytes()
    x = Tensor.new("x", vector(1000))
    assert not backend.read(x).any()
    assert backend.free_bytes() == free - 4000
    del x
    assert backend.free_bytes() == free


def test_too_little_memory_reports_the_whole_need_and_keeps_nothing(monkeypatch):
    backend = unchecked()
    gc.collect()
    monkeypatch.setattr(CUDA, "capacity", CUDA.capacity - backend.free_bytes() + 6000)
    x, y = Tensor.new("x", vector(1000)), Tensor.new("y", vector(1000))
    with pytest.raises(OutOfMemory) as caught:
        backend.compile([ops.Copy(x, y)])
    assert 8000 <= caught.value.needed_bytes < 8100 and caught.value.free_bytes == 6000
    assert backend.free_bytes() == 6000


def test_the_subdivisions_that_are_suggested_fit(monkeypatch, tmp_path):
    text = re.sub(r"(?m)^batch\s*=.*", "batch=16", (GOLDEN / "conv_wide" / "net.cfg").read_text())
    case = np.load(GOLDEN / "conv_wide" / "case.npz")
    images, truth = (np.resize(case[key], (16, *case[key].shape[1:])) for key in ("input", "truth"))

    def train(subdivisions):
        (tmp_path / "net.cfg").write_text(re.sub(r"subdivisions\s*=.*", f"subdivisions={subdivisions}", text))
        gc.collect()
        network = Network(tmp_path / "net.cfg", device="cuda")
        assert np.isfinite(network.train_step(images, truth))
        return CUDA.capacity - unchecked().free_bytes()

    monkeypatch.setattr(CUDA, "capacity", train(1) * 2 // 3)
    with pytest.raises(OutOfMemory, match=r"subdivisions=\d+") as caught:
        train(1)
    subdivisions = int(re.search(r"subdivisions=(\d+)", str(caught.value))[1])
    del caught
    assert train(subdivisions) <= CUDA.capacity


def test_a_step_is_three_graphs_and_one_pinned_copy_each_way():
    folder = GOLDEN / "yolo_ciou"
    case, network = np.load(folder / "case.npz"), Network(folder / "net.cfg", folder / "init.weights", "cuda")
    losses = [network.train_step(case["input"], case["truth"]) for _ in range(2)]
    np.testing.assert_allclose(losses, case["loss"][:2], rtol=1e-4)
    gc.collect()
    unchecked().free_bytes()
    CUDA.finish_everything()
    CUDA.copies.clear()
    CUDA.calls.clear()
    network.train_step(case["input"], case["truth"])
    calls = Counter(name for name in CUDA.calls if not name.startswith("cuCtx"))
    assert calls == {
        "cuMemcpyHtoDAsync": 1,
        "cuEventRecord": 1,
        "cuStreamWaitEvent": 1,
        "cuGraphLaunch": 3,
        "cuEventSynchronize": 2,
    }
    assert all(pinned for way, _, pinned in CUDA.copies if way != "across")
    assert {size for way, size, _ in CUDA.copies if way == "down"} == {4 * len(ops.Total)}
    assert len(CUDA.streams[int(network._model.backend.driver.stream)].queue) > 1  # The backward pass.


def test_an_error_on_the_gpu_gets_a_message():
    backend = unchecked()
    contexts = list(CUDA.stack)
    CUDA.failure = Result.CUDA_ERROR_ILLEGAL_ADDRESS
    with pytest.raises(DeviceError, match=r"CUDA_ERROR_ILLEGAL_ADDRESS.*selftest --device cuda:0"):
        doubled(backend, np.ones(3))
    assert contexts == CUDA.stack


@pytest.mark.parametrize("step", ["dispatcher.launch", "cudadrv.driver.load_module_image"])
def test_an_error_of_cuda_core_gets_a_message(step, monkeypatch):
    monkeypatch.setattr(f"numba.cuda.{step}", Mock(side_effect=CUDAError("CUDA_ERROR_INVALID_IMAGE")))
    gpu._compiled.cache_clear()
    with pytest.raises(DeviceError, match=r"CUDA_ERROR_INVALID_IMAGE.*selftest --device cuda:0"):
        doubled(unchecked(), np.ones(3))


def test_an_error_of_the_linker_gets_a_message():
    unknown = toolchain.assembly("no.such.instruction;", "", "")

    def nonsense():
        unknown()

    with unchecked().driver.current(), pytest.raises(DeviceError, match=r"kernel nonsense.*--device cpu"):
        toolchain.jit(nonsense, (), {}, (8, 0))


@pytest.mark.parametrize("damaged", [False, True])
def test_kernels_come_from_the_disk_cache_unless_it_is_damaged(damaged, caplog):
    backend, case = unchecked(), next(c for c in cases.CASES.values() if c.name.startswith("sum-products"))
    assert check_case(backend, case).passed
    for path in (toolchain.cache_folder() / "add_parts").rglob("*.nb?") if damaged else ():
        path.write_bytes(path.read_bytes()[:50])
    gpu._compiled.cache_clear()
    with caplog.at_level(logging.INFO):
        assert check_case(backend, case).passed
    assert ("Compiling add_parts" in caplog.text) == damaged
    assert sum(gpu._compiled(KERNELS["add_parts"], 0).stats.cache_hits.values()) == (not damaged)
