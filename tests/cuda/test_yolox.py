"""What the plans of YOLOX's three sizes launch in half precision.

test_machine_code.py shows that no kernel spills, and tests/plan/test_half.py that the merges change nothing.
"""

from pathlib import Path

import pytest

from darknet_py import ops
from darknet_py.cuda.kernels import launches_of
from darknet_py.ops import half
from darknet_py.ops.convolution import Product
from darknet_py.ops.tensor import HALVES
from tests.cuda.kernel_sets import HALF_KERNELS
from tests.cuda.test_half_networks import cosine
from tests.networks import changes, random_batch, random_model, write_cfg
from tests.plan.test_half import SMALL_YOLOX
from tests.support import relative_error

SIZES = ["yolox-nano", "yolox-tiny", "yolox-s"]


@pytest.fixture
def benchmarks(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    import count_gpu

    return count_gpu


def of_kind(steps, kind):
    return [op for op in steps if isinstance(op, kind)]


@pytest.mark.parametrize(
    ("train", "folded"), [(False, False), (True, False), (True, True)], ids=["detection", "step", "no-norm"]
)
@pytest.mark.parametrize("cfg", SIZES)
@pytest.mark.parametrize("sm", [80, 75])
def test_only_the_heads_leave_16_bits_and_everything_is_merged(
    cfg, train, folded, sm, benchmarks, monkeypatch
):
    monkeypatch.setattr(benchmarks.driver, "SM", sm)
    work = benchmarks.Work(cfg, train, 16 if train else 1, half=True, folded=folded)
    (steps, _), architecture = benchmarks.planned(work), work.architecture()
    heads = {node.index for node in architecture.heads}
    predictors = {index - 1 for index in heads}
    body = [op for op in steps if op.layer >= 0 and op.layer not in heads | predictors]

    for op in body:
        maps = [x for _, x in op.tensors() if x.buffer.temporary and x.shape.pixels > 1]
        assert maps and {x.buffer.dtype for x in maps} == {HALVES[sm == 75]}, op
        assert {launch.kernel.name for launch in launches_of(op)} <= HALF_KERNELS, op
    for op in of_kind(steps, Product):
        first = launches_of(op)[0].kernel.name
        assert first in HALF_KERNELS and ("mma" if op.groups == 1 else "depthwise") in first

    assert not of_kind(body, ops.Copy | ops.Fill | ops.Add | ops.BatchStats | ops.LoadImage)
    assert [op.y.shape.size for op in of_kind(body, half.Pad)] == [
        4 * work.batch * architecture.input_shape.pixels
    ]
    assert not [
        op for op in of_kind(steps, ops.NormAct) if op.layer in predictors and op.activation == "linear"
    ]
    if train:
        assert any(op.y.buffer.name.endswith("again") for op in of_kind(steps, ops.NormAct))
        assert {len(launches_of(op)) for op in of_kind(body, ops.NormActGrad)} == {2 if folded else 3}
    else:
        assert not of_kind(steps, ops.NormAct)
        assert [op.window.width for op in of_kind(steps, ops.MaxPool)] == [5, 5, 5]


@pytest.mark.parametrize("norm", [0, 1])
def test_a_small_yolox_follows_the_reference(norm, half_device, tmp_path):
    cfg = write_cfg(tmp_path, SMALL_YOLOX.replace("batch_normalize=1", f"batch_normalize={norm}"))
    model, reference = random_model(cfg, half_device, precision="half"), random_model(cfg)
    images, head = random_batch(model)[0], [model.architecture.heads[0].index]
    assert relative_error(*(each.outputs(images, head)[0] for each in (model, reference))) < 0.01
    found, expected = changes(model, 1), changes(reference, 1)
    assert all(cosine(found, {key: change}) > 0.97 for key, change in expected.items())


def test_a_launchs_bytes_are_those_of_its_tensors(benchmarks, tmp_path):
    cfg = write_cfg(tmp_path, "plain filters=16 | maxpool stride=2 | head")
    found = benchmarks.count(benchmarks.Work(str(cfg), False, 2, half=True))
    assert found.launches["max_pool_bf16"] == 1
    assert found.bytes["max_pool_bf16"] == 2 * (8 * 8 + 4 * 4) * 16 * 2
