from dataclasses import fields

import numpy as np
import pytest

from darknet_py import ops
from darknet_py.layers.architecture import Architecture
from darknet_py.ops.strips import StripConv, StripConvGrads
from darknet_py.ops.tensor import Tensor, vector
from darknet_py.plan.build import Passes, Request
from darknet_py.runtime.model import Model
from darknet_py.runtime.solver import Solver
from tests.networks import GOLDEN, NO_PASSES, arrays, random_batch, random_model, worst_error, write_cfg

NAMES = [each.name for each in fields(Passes)]
CHOICES = {"all": Passes(), "strips": Passes(strips=True)}
CHOICES |= {f"no-{name}": Passes(**{"strips": True, name: False}) for name in NAMES}
POINT, DEPTH = "bn size=1 filters=8", "bn filters=8 groups=8"
NETWORKS = {
    "bottlenecks": (
        f"{POINT} | {POINT} | {DEPTH} | {POINT} activation=linear | shortcut from=0 | {DEPTH} stride=2"
        f" | {POINT} | {DEPTH} | route layers=-1,-2 | {POINT} activation=mish | head"
    ),
    "shared-prologues": (
        f"{POINT} activation=swish | {DEPTH} | route layers=0 | {POINT} | shortcut from=1 | {DEPTH}"
        f" | shortcut from=4 | {POINT} | {DEPTH} stride=2 | route layers=7 | {DEPTH} stride=2"
        " | route layers=8,10 | head"
    ),
    "split-and-joined": (
        "bn | route layers=0 groups=2 group_id=1 | bn | route layers=2,1 | bn | route layers=0,4 | head"
    ),
    "joined-twice": (
        "bn | bn | route layers=0,1,0 | bn | route layers=1,2,3 | route layers=4,4 groups=2 | head"
    ),
    "residuals": (
        "bn | bn | shortcut from=0 | bn | shortcut from=-1 | bn | shortcut from=2 | route layers=5,6 | head"
    ),
    "dead-branches": "bn | bn | route layers=0,1 | bn | route layers=2 groups=2 | head | route layers=0 | bn",
    "frozen": "bn | bn | shortcut from=0 | bn stopbackward=1 | route layers=2,3 | dropout | head",
    "only-forward": (
        "bn | bn | route layers=0,1 onlyforward=1 | bn | bn onlyforward=1 | route layers=0,3,4 | head"
    ),
    "head-read-again": "bn | head | route layers=2,0 | maxpool maxpool_depth=1 out_channels=4 | head",
    "sampled-shortcut": (
        "bn | bn stride=2 filters=6 | shortcut from=0 | avgpool | scale_channels from=2 | head"
    ),
}


@pytest.fixture(params=[*NETWORKS, "net_v4_tiny", "shortcut_weighted"])
def cfg(request, tmp_path):
    if request.param in NETWORKS:
        return write_cfg(tmp_path, NETWORKS[request.param], width=4, height=6)
    return GOLDEN / request.param / "net.cfg"


def spoil_arena(model):
    """Any value that a program reads before writing it is then NaN."""
    if model.passes.arena:
        model.programs.reserve(1 << 18, 1 << 18)
        arena = Tensor(model.programs.arena, 0, vector(1 << 18), 1 << 18)
        model.backend.write(arena, np.full(arena.shape, np.nan))


def behaviour(model):
    """The heads' outputs before and after two steps of training, and the change of every array."""
    heads, (images, truth) = [node.index for node in model.architecture.heads], random_batch(model)
    solver, start, outputs = Solver(model), arrays(model), {}
    for step in range(3):
        if step:
            spoil_arena(model)
            solver.step(images, truth)
        spoil_arena(model)
        outputs |= {(step, index): y for index, y in zip(heads, model.outputs(images, heads), strict=True)}
    return outputs, {key: array - start[key] for key, array in arrays(model).items()}


def test_no_pass_changes_a_result(cfg):
    expected = behaviour(random_model(cfg, passes=NO_PASSES))
    for name, passes in CHOICES.items():
        for found, plain in zip(behaviour(random_model(cfg, passes=passes)), expected, strict=True):
            assert worst_error(found, plain) < 1e-9, name


@pytest.mark.parametrize("passes", [Passes(), NO_PASSES], ids=["all", "none"])
@pytest.mark.parametrize("name", ["split-and-joined", "bottlenecks", "shared-prologues"])
def test_no_back_end_reads_what_the_arena_held(name, passes, device, tmp_path):
    cfg = write_cfg(tmp_path, NETWORKS[name], width=4, height=6)
    found, expected = behaviour(random_model(cfg, device, passes)), behaviour(random_model(cfg))
    assert worst_error(found[0], expected[0]) < 1e-4
    assert worst_error(found[1], expected[1]) < 1e-3


def training_plan(cfg, passes=CHOICES["all"]):
    model = Model(Architecture.load(cfg), "reference", passes=passes)
    return model.plan(Solver(model).request(model.architecture.input_shape))


def test_a_cpu_merges_the_layers_of_a_bottleneck():
    model = Model(Architecture.load("yolo-fastest-1.1"), "cpu")
    shape = model.architecture.input_shape
    heads = tuple((node.index, "y") for node in model.architecture.heads)
    detecting = model.plan(Request(shape, results=heads)).ops
    assert not [op for op in detecting if isinstance(op, ops.Conv) and op.groups > 1]
    training = [type(op) for op in model.plan(Solver(model).request(shape)).ops]
    assert ops.BatchStats not in training
    assert ops.NormActGrad not in training
    assert training.count(ops.NormAct) < training.count(StripConv) / 2


def test_a_cpu_takes_no_pass_for_the_sums_of_a_layer_that_only_small_ones_read(tmp_path):
    layers = "bn | bn size=1 filters=8 | bn filters=8 groups=8 | bn size=1 | route layers=3,2 | head"
    model = Model(Architecture.load(write_cfg(tmp_path, layers)), "cpu")
    plan = model.plan(Solver(model).request(model.architecture.input_shape))
    merged = {op.layer: op for op in plan.ops if isinstance(op, StripConvGrads)}
    assert {layer for layer, op in merged.items() if op.dy_sums} == {0, 1}
    assert [merged[layer + 1].dx_sums for layer in (0, 1)] == [merged[layer].dy_sums for layer in (0, 1)]
    assert merged[0].dx is None


def test_routes_that_are_views_have_no_ops(tmp_path):
    cfg = write_cfg(tmp_path, "bn | route layers=0 groups=2 group_id=1 | bn | bn | route layers=3,2 | head")
    assert not [op for op in training_plan(cfg).ops if op.layer in (1, 4)]
    assert len([op for op in training_plan(cfg, Passes(views=False)).ops if op.layer in (1, 4)]) >= 6


def test_yolov4_tiny_copies_only_the_layer_that_two_routes_join():
    architecture = Architecture.load("yolov4-tiny")
    routes = [node.index for node in architecture.nodes if node.name == "route"]
    plan = training_plan("yolov4-tiny")
    assert [op.layer for op in plan.ops if isinstance(op, ops.Copy) and op.layer in routes] == [34, 34]


def test_inference_is_one_op_for_each_convolution_with_its_shortcut(tmp_path):
    model = random_model(write_cfg(tmp_path, "bn | bn | dropout | shortcut from=0 | head"))
    plan = model.plan(Request(model.architecture.input_shape, results=((4, "y"),)))
    assert [(type(op), op.residual is not None) for op in plan.ops] == [
        (ops.Conv, False),
        (ops.Conv, True),
        (ops.Conv, False),
    ]


@pytest.mark.parametrize("key", ["stopbackward=1", "stopbackward=5", "train_only_bn=1"])
def test_a_frozen_part_has_no_backward_ops(key, tmp_path):
    plan = training_plan(write_cfg(tmp_path, f"bn | bn | bn {key} | route layers=0,2 | bn | head"))
    backward = plan.ops[plan.backward_from :]
    assert {op.layer for op in backward} == {4, 5, 6}
    assert [op.layer for op in backward if isinstance(op, ops.ConvGradInput)] == [5]


def test_the_arena_is_far_smaller_than_its_buffers_together():
    model = Model(Architecture.load("yolov4"), "reference")
    results = tuple((node.index, "y") for node in model.architecture.heads)
    layout = model.plan(Request(model.architecture.input_shape, results=results)).layout
    assert layout.size < sum(buffer.size for buffer in layout.offsets) / 4
