"""``simota=1``: which slots learn a truth, and that whole networks train alike on every back end."""

import math

import numpy as np
import pytest

from darknet_py import DarknetError, ops
from darknet_py.layers.architecture import Architecture
from darknet_py.ops.heads import CIOU, by_simota, ratings_shape
from tests.networks import NO_PASSES, changes, random_model, worst_error, write_cfg
from tests.reference.running import blank, read, run, tensor

RULES = ops.YoloRules(classes=2, iou_loss=CIOU)
SIDE = 0.4  # Of the anchor, and of every truth.
HEAD = "logits | yolo simota=1 scale_x_y=4 iou_loss=ciou iou_gradient=2 iou_objectness=1"


def head(cells, truths, aimed):
    """A head whose boxes are far off, except in the ``aimed`` cells: (row, column) -> (x, y, IoU, score)."""
    output = np.tile([50, 50, 0, 0, 0.25, 0.25, 0.25], (1, cells, cells, 1))
    for (row, column), (x, y, fit, score) in aimed.items():
        output[0, row, column] = x * cells - column, y * cells - row, math.log(fit), 0, 1, score, 0.25
    truth = [[[[0, x, y, SIDE, SIDE] for x, y in truths]]]
    tables = output, truth, [[SIDE, SIDE]], [0], [[0, 1], [1, 1], [1, 1]]
    operands = (tensor(np.array(each, float)) for each in tables)
    return ops.YoloLoss(*operands, blank(output.shape), blank(len(ops.Total)), RULES)


def learning(*heads):
    """For each head, the cells that have a class delta."""
    run(*by_simota(heads, blank(ratings_shape(heads))))
    return [{*map(tuple, np.argwhere(read(each.delta)[0, ..., 5]).tolist())} for each in heads]


def test_a_truth_takes_as_many_cells_of_all_heads_as_its_ious_add_up_to():
    at = 0.45, 0.45
    fine = {(4, 4): (*at, 0.6, 0.9), (3, 5): (*at, 0.9, 0.9), (5, 5): (*at, 0.5, 0.9), (4, 6): (*at, 1, 0.9)}
    coarse = {(2, 2): (*at, 0.8, 0.9)}
    # The cell at (4, 6) is too far from the centre, and the other IoUs add up to 2.8.
    assert learning(head(10, [at], fine), head(5, [at], coarse)) == [{(3, 5)}, {(2, 2)}]


def test_the_score_of_the_class_counts_too():
    at = 0.45, 0.45
    assert learning(head(10, [at], {(4, 4): (*at, 0.9, 0.01), (4, 5): (*at, 0.8, 0.9)})) == [{(4, 5)}]


def test_a_truth_that_no_box_touches_still_takes_one_cell():
    assert learning(head(10, [(0.01, 0.01)], {})) == [{(0, 0)}]


def test_a_cell_that_two_truths_take_learns_the_one_that_it_fits():
    loss = head(10, [(0.55, 0.45), (0.45, 0.45)], {(4, 4): (0.45, 0.45, 0.9, 0.9)})
    assert learning(loss) == [{(4, 4)}]
    assert read(loss.totals).ravel()[ops.Total.IOU] == pytest.approx(0.9)


def test_a_network_trains_as_on_the_reference_with_no_passes(device, tmp_path):
    layers = f"bn | {HEAD} | route layers=0 | bn stride=2 | {HEAD} | route layers=0 | head"
    cfg = write_cfg(tmp_path, layers)
    expected = changes(random_model(cfg, passes=NO_PASSES))
    assert worst_error(changes(random_model(cfg, device)), expected) < 1e-3


@pytest.mark.parametrize(("keys", "message"), [("scale_x_y=2", "3 or more"), ("neighbors=1", "neighbors=1")])
def test_keys_that_do_not_go_with_it_are_refused(tmp_path, keys, message):
    with pytest.raises(DarknetError, match=message):
        Architecture.load(write_cfg(tmp_path, f"bn | {HEAD} {keys}")).check_trainable()
