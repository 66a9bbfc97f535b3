"""Whole networks in half precision."""

import re

import numpy as np
import pytest

from darknet_py import Network, ops
from darknet_py.cuda.kernel import Operand
from darknet_py.cuda.kernels import SCRATCH, launches_of
from darknet_py.layers.architecture import Architecture
from darknet_py.ops.tensor import Shape
from darknet_py.plan.build import Passes, Request
from darknet_py.plan.footprint import Footprint
from darknet_py.plan.half import FIRST_SCALE
from darknet_py.profiling.timing import Roofline, _flops, profile_detection
from darknet_py.runtime.model import Model
from darknet_py.runtime.solver import Solver
from tests.cli.running import run
from tests.networks import NO_PASSES, arrays, assign, backward, changes, random_batch, random_model, write_cfg
from tests.runtime.test_golden import CASES, GOLDEN
from tests.support import relative_error, stored_arrays

OUTPUT_ERROR = {"bfloat16": 0.05, "float16": 0.01}
COSINE = {"bfloat16": 0.85, "float16": 0.97}


def cosine(found, expected):
    a, b = (np.concatenate([each[key].ravel() for key in expected]) for each in (found, expected))
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


def kernels_of(op):
    return [launch.kernel.name for launch in launches_of(op)]


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("net_")])
def test_a_golden_network_follows_darknet(name, half_device, tmp_path):
    folder, case = GOLDEN / name, np.load(GOLDEN / name / "case.npz")
    network = Network(folder / "net.cfg", folder / "init.weights", device=half_device, precision="half")
    architecture, dtype = Architecture.load(folder / "net.cfg"), network._model.backend.half
    for node, output in zip(architecture.heads, network.forward(case["input"]), strict=True):
        assert relative_error(output, case[f"infer_{node.index}"]) < OUTPUT_ERROR[dtype]

    for _ in range(3):
        network.train_step(case["input"], case["truth"])
    network.save(tmp_path / "ours.weights")
    files = folder / "init.weights", folder / "trained.weights", tmp_path / "ours.weights"
    before, darknets, ours = (stored_arrays(architecture, path) for path in files)
    trained = [key for key in before if key[1] not in ("mean", "variance")]
    for keys in trained, before.keys() - trained:  # Apart, so that neither hides the other.
        found, expected = ({key: after[key] - before[key] for key in keys} for after in (ours, darknets))
        assert cosine(found, expected) >= COSINE[dtype]
        assert np.linalg.norm(np.concatenate([*found.values()])) == pytest.approx(
            np.linalg.norm(np.concatenate([*expected.values()])), rel=0.25
        )


def test_yolov4_tiny_follows_the_reference_on_tensor_cores(tensor_device):
    architecture = Architecture.load("yolov4-tiny", (96, 96))
    ours, reference = Model(architecture, tensor_device, "half"), Model(architecture, "reference")
    images, truth = (array[:2] for array in random_batch(ours))
    images, dtype = (255 * images).astype(np.uint8), ours.backend.half
    heads = tuple((node.index, "y") for node in architecture.heads)
    (found, outputs), (expected, wanted) = (
        backward(model, images, truth, heads) for model in (ours, reference)
    )
    assert all(relative_error(*pair) < OUTPUT_ERROR[dtype] for pair in zip(outputs, wanted, strict=True))
    assert cosine(found, expected) >= COSINE[dtype]
    scale = FIRST_SCALE if ours.loss_scale else 1
    for key, gradient in expected.items():  # So that a small layer cannot hide behind the rest.
        assert cosine(found, {key: gradient}) > 0.8, key
        assert np.linalg.norm(found[key]) / scale == pytest.approx(np.linalg.norm(gradient), rel=0.3), key

    plan, program = ours.runnable(*ours.programs._entries)
    short = {"bfloat16": "bf16", "float16": "fp16"}[dtype]
    products = [names for op, names in zip(plan.ops, program.kernels, strict=True) if _flops(op)]
    assert len(products) == 3 * 21 - 1
    assert all("mma_128x" in names and short in names for names in products)
    ran = {name for names in program.kernels for name in names.split(" + ")}
    assert ran >= {f"{name}_{short}" for name in ("norm_act", "sum_deltas", "max_pool", "max_pool_grad")}
    assert "finish_moments" in ran and not ran & {"sum_moments", "pool", "load_image"}


@pytest.mark.parametrize(("cfg", "side", "batch"), [("yolov4-tiny", 416, 64), ("yolov4", 608, 16)])
def test_a_training_step_is_on_tensor_cores_and_within_its_estimate(cfg, side, batch, half_device):
    architecture = Architecture.load(cfg, (side, side))
    model = Model(architecture, half_device, "half")
    solver = Solver(model)
    plan = model.plan(solver.request(Shape(batch, side, side, 3)))
    steps = [*plan.ops, solver.update_op(batch)]
    on_cores = sum(_flops(op) for op in steps if any("mma" in name for name in kernels_of(op)))
    assert on_cores == sum(map(_flops, steps))
    # Generously, all else takes 20 operations for each value that an op writes.
    others = 20 * sum(op.writes()[0].shape.size for op in steps if not _flops(op))
    assert on_cores > 0.95 * (on_cores + others)

    operands = [each for op in steps for launch in launches_of(op) for each in launch.arguments]
    tensors = [each.tensor for each in operands if isinstance(each, Operand)]
    scratch = max(tensor.offset + tensor.span for tensor in tensors if tensor.buffer in SCRATCH)
    buffers = {t.buffer for t in tensors if t.buffer not in SCRATCH and not t.buffer.temporary}
    used = 4 * (plan.layout.size + 2 ** scratch.bit_length()) + sum(b.size * b.itemsize for b in buffers)
    estimate = Footprint.of(architecture, model.backend.half, strips=False).bytes_for(batch)
    assert (
        0.85 * estimate
        < used
        < 1.02 * estimate
        < 0.8 * Footprint.of(architecture, strips=False).bytes_for(batch)
    )


def test_detection_takes_one_launch_for_a_convolution_with_its_shortcut():
    model = Model(Architecture.load("yolov4", (608, 608)), "emulator", "half")
    heads = tuple((node.index, "y") for node in model.architecture.heads)
    plan = model.plan(Request(Shape(8, 608, 608, 3), "bytes", heads))
    assert not [op for op in plan.ops if isinstance(op, ops.NormAct | ops.Add)]
    shortcuts = [op for op in plan.ops if isinstance(op, ops.Conv) and op.residual]
    assert len(shortcuts) == 23 and all(len(kernels_of(op)) == 1 for op in shortcuts)
    assert {op.x.buffer.dtype for op in plan.ops if isinstance(op, ops.Decode)} == {"float32"}


ODD_NETWORKS = {
    "grouped": "bn filters=8 | bn filters=8 groups=2 | bn filters=8 groups=8 | bn antialiasing=1 | head",
    "gates": "bn filters=8 | avgpool | connected output=8 | scale_channels from=0 | sam from=0 | head",
    "routes": "bn filters=16 | route layers=-1 groups=2 group_id=1 | bn filters=8 | route layers=-1,0 | "
    "reorg3d stride=2 | upsample | dropout dropblock=1 | maxpool maxpool_depth=1 out_channels=8 | head",
    "shared": "bn filters=8 | bn filters=8 activation=gelu | bn filters=8 share_index=1 | "
    "shortcut from=0 weights_type=per_channel | batchnorm | head",
}


@pytest.mark.parametrize(
    ("name", "half_device"),
    [("grouped", "bfloat16"), ("shared", "bfloat16"), ("gates", "float16"), ("routes", "float16")],
    indirect=["half_device"],
)
def test_other_layers_train_as_on_the_reference(name, half_device, tmp_path):
    cfg = write_cfg(tmp_path, ODD_NETWORKS[name], subdivisions=2, batch=4, try_fix_nan=int(name == "routes"))
    model = random_model(cfg, half_device, precision="half")
    found, expected = changes(model), changes(random_model(cfg))
    assert cosine(found, expected) > 0.97


def test_the_other_passes_can_be_left_out(tmp_path):
    cfg = write_cfg(tmp_path, "bn filters=8 | bn filters=8 | route layers=-1,0 | maxpool stride=2 | head")
    found, expected = (
        changes(random_model(cfg, "emulator", passes, precision="half"), 1)
        for passes in (NO_PASSES, Passes())
    )
    assert cosine(found, expected) > 0.999


def test_the_profile_names_the_layers_that_are_not_on_tensor_cores(tmp_path):
    model = random_model(write_cfg(tmp_path, ODD_NETWORKS["grouped"]), "emulator", precision="half")
    dense, grouped, depthwise = (
        cost.kernels for cost in profile_detection(model, Roofline(1, (1,) * 4), 1, seconds=0)[:3]
    )
    assert "mma_128x32_bf16" in dense and "product_64x16" in grouped and depthwise == ("depthwise",)


def test_selftest_checks_half_precision():
    output = run("selftest", "--quick", "--device", "emulator", "--precision", "half").stdout
    assert "bfloat16" in output and re.search(r"^(\d\d+) of \1 cases passed", output, re.M)


def test_the_packed_weights_follow_every_change(half_device, tmp_path):
    """An update packs them itself. Assigning weights, or replacing them by their average, does not."""
    cfg = write_cfg(tmp_path, "bn filters=8 | head", ema_alpha=0.9, max_batches=2004, learning_rate=0.05)
    model, reference = random_model(cfg, half_device, precision="half"), random_model(cfg)
    solver, (images, truth) = Solver(model), random_batch(model)
    model.seen = 1001 * len(images)

    def assert_current():
        fresh = random_model(cfg, half_device, precision="half")
        assign(fresh, arrays(model))
        np.testing.assert_array_equal(model.outputs(images, [1]), fresh.outputs(images, [1]))

    for _ in range(3):
        solver.step(images, truth)
        assert_current()
    assert solver.averaging and model.iteration == solver.net.max_batches - 1000, "the average took over"
    assign(model, arrays(reference))
    assert_current()
