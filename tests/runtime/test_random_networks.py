"""Random valid networks give the same outputs and gradients on the CPU as on the reference."""

import numpy as np
import pytest
from hypothesis import assume, given, note
from hypothesis import strategies as st

from darknet_py import DarknetError
from darknet_py.layers.architecture import Architecture
from darknet_py.plan.build import Passes
from tests.networks import (
    NO_PASSES,
    arrays,
    assign,
    backward,
    random_batch,
    random_model,
    worst_error,
    write_cfg,
)

CHANNELS = [1, 2, 3, 4, 7, 8, 16, 17, 32, 48, 64]
KINDS = (
    ["conv"] * 6
    + ["route", "shortcut"] * 2
    + ["pool", "sam", "excite", "upsample", "reorg", "dropout", "other"]
)


def draw_layer(pick, shapes):
    """Text for ``tests.networks``, which may not fit. ``pick`` chooses one of its arguments."""
    last, activation = shapes[-1], f"activation={pick('leaky', 'linear')}"
    alike = [index for index, shape in enumerate(shapes[1:]) if shape[:3] == last[:3]] or [-1]
    match pick(*KINDS):
        case "conv":
            groups = pick(1, 1, 1, 2, last.channels)
            filters = pick(*CHANNELS) if groups == 1 else groups * pick(1, 1, 3)
            rare = pick(
                "", "", "", "", "dilation=2", "stride_x=2", "antialiasing=1", "pad=0", "onlyforward=1"
            )
            shape = f"filters={filters} groups={groups} size={pick(1, 3, 3, 2, 5)} stride={pick(1, 1, 2)}"
            return f"conv {shape} pad=1 batch_normalize={pick(0, 1)} {activation} {rare}"
        case "route":
            layers, groups = ",".join(str(pick(*alike)) for _ in range(pick(1, 2, 3))), pick(1, 1, 2)
            return f"route layers={layers} groups={groups} group_id={pick(0, groups - 1)}"
        case "shortcut":
            weights = pick(
                "", "", "weights_type=per_channel", "weights_type=per_feature weights_normalization=relu"
            )
            return f"shortcut from={pick(*alike, *range(len(shapes) - 1))} {activation} {weights}"
        case "pool":
            return f"{pick('maxpool', 'local_avgpool')} size={pick(2, 3, 5)} stride={pick(1, 2)}"
        case "sam":
            return f"sam from={pick(*alike)}"
        case "excite":
            return pick(
                "avgpool | scale_channels from=-2", "logits filters=1 | scale_channels from=-2 scale_wh=1"
            )
        case "upsample":
            return f"upsample stride={pick(2, -2)}"
        case "reorg":
            return f"{pick('reorg', 'reorg3d')} stride=2 reverse={pick(0, 1)}"
        case "dropout":
            return f"dropout {pick('', 'mask_stride=0,0,1', 'dropblock=1 dropblock_size_abs=2')}"
    return pick(
        "batchnorm", "maxpool maxpool_depth=1 out_channels=3", "head", "connected output=5 activation=linear"
    )


def draw_cfg(data, folder):
    def pick(*choices):
        return data.draw(st.sampled_from(choices))

    sides = 8, 1, 2, 5, 12, 13, 20
    net = {
        "width": pick(*sides),
        "height": pick(*sides),
        "channels": pick(3, 1, 4, 16),
        "batch": pick(2, 1, 3),
    }
    architecture = Architecture.load(write_cfg(folder, "head", **net))
    layers, shapes = [], [architecture.input_shape]
    for _ in range(pick(*range(2, 11))):
        layer = draw_layer(pick, shapes)
        try:
            nodes = Architecture.load(write_cfg(folder, " | ".join([*layers, layer]), **net)).nodes
        except DarknetError:
            continue
        last = nodes[-1]
        # Batch norm over one or two values has a gradient of zero, which only rounding disturbs.
        degenerate = last.shape.pixels < 3 and any(each.rolling for each in last.parameters)
        if last.shape.size < 30_000 and last.shape.channels < 200 and not degenerate:
            layers, shapes = [*layers, layer], [shapes[0], *(node.shape for node in nodes)]
    note(f"{' | '.join([*layers, 'head'])!r}, **{net}")
    return write_cfg(folder, " | ".join([*layers, "head"]), **net)


def behaviour(cfg, device, passes=Passes(), noise=None):  # noqa: B008
    model = random_model(cfg, device, passes)
    model.seen, (images, truth) = 3, random_batch(model)
    if noise:
        images = images * noise.normal(1, 1e-6, images.shape)
        assign(
            model, {key: array * noise.normal(1, 1e-6, array.shape) for key, array in arrays(model).items()}
        )
    heads = [node.index for node in model.architecture.heads]
    return dict(enumerate(model.outputs(images, heads))), backward(model, images, truth)[0]


def misfit(found, expected):
    """1 is the tolerance of the golden cases."""
    (outputs, gradients), (true_outputs, true_gradients) = found, expected
    sizes = {key: np.linalg.norm(array.ravel()) for key, array in true_gradients.items()}
    # A bias ahead of a batch norm has a gradient that cancels, so its rounding is measured against the rest.
    largest = max(sizes.values())
    shifts = {key: largest * (0 < size < 1e-9 * largest) for key, size in sizes.items()}
    shifted = ({key: each[key] + shifts[key] for key in each} for each in (gradients, true_gradients))
    return np.max([worst_error(outputs, true_outputs) / 1e-4, worst_error(*shifted) / 1e-3])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("random")


@given(data=st.data())
def test_cpu_equals_the_reference_without_passes(data, folder):
    cfg = draw_cfg(data, folder)
    expected = behaviour(cfg, "reference", NO_PASSES)
    error = misfit(behaviour(cfg, "cpu"), expected)
    if not error < 1:
        # At a kink, or with a batch norm over equal values, rounding alone moves the reference as far.
        noise = np.random.default_rng(0)
        assume(all(misfit(behaviour(cfg, "reference", NO_PASSES, noise), expected) < 0.5 for _ in range(8)))
    assert error < 1
