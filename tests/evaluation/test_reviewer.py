from pathlib import Path

import numpy as np
import pytest

from darknet_py.dataset.samples import Sample
from darknet_py.evaluation.reviewer import Reviewer
from darknet_py.evaluation.votes import combined
from darknet_py.inference.results import Result

LABEL = 0.3, 0.5, 0.2, 0.2
RIGHT = [(*LABEL, 0.9)]


def votes_of(*models, images=40):
    """Each image has LABEL. A model has a list of boxes for the first images, and is right in the others."""
    sample, opinions = Sample(Path(), boxes=np.float32([(0, *LABEL)])), []
    for model in models:
        found = [np.float32(rows).reshape(-1, 5) for rows in [*model, *[RIGHT] * (images - len(model))]]
        results = ((sample, Result(100, 100, rows[:, :4], rows[:, 4], rows[:, 4:])) for rows in found)
        reviewer = Reviewer(results, ["cat"])
        opinions.append((reviewer.votes(), reviewer.trust))
    return combined(opinions)


@pytest.mark.parametrize("shift", [0.08, 0.12, 0.16, 0.3])
@pytest.mark.parametrize(
    "own", [(*LABEL, 0.9), (*LABEL, 0.4), (0.26, 0.5, 0.2, 0.2, 0.6)], ids=["sure", "unsure", "loose"]
)
def test_an_unlabelled_neighbour_is_missing_and_the_label_beside_it_is_not_off(own, shift):
    votes = votes_of([[own, (0.3 + shift, 0.5, 0.2, 0.2, 0.95)]])
    assert (votes[0].kind, votes[0].label) == ("missing", None)
    assert votes[0].detection[1] == pytest.approx(0.3 + shift)
    assert all(each.score < 0.1 for each in votes[1:])


@pytest.mark.parametrize("images", [1, 40])
def test_a_label_whose_only_box_is_beside_it_is_off(images):
    assert [each.kind for each in votes_of([[(0.38, 0.5, 0.2, 0.2, 0.9)]], images=images)] == ["off"]


def test_a_box_inside_a_label_is_no_second_object():
    assert not votes_of([[*RIGHT, (0.3, 0.5, 0.1, 0.12, 0.95)]])


def test_suggested_boxes_lie_in_the_image():
    (vote,) = votes_of([[*RIGHT, (0.9, 0.5, 0.4, 1.6, 0.9), (1.5, 0.5, 0.2, 0.2, 0.9)]])
    assert vote.detection[1:5] == pytest.approx([0.85, 0.5, 0.3, 1])


@pytest.mark.parametrize("seed", range(3))
def test_raw_checkpoints_do_not_outvote_a_trained_model(seed):
    noise = np.random.default_rng(seed).uniform((0, 0, 0.1, 0.1, 0.5), (1, 1, 0.5, 0.5, 1), (3, 40, 20, 5))
    assert not votes_of([], *noise)


def test_a_good_early_checkpoint_finds_what_the_trained_model_has_memorised():
    early = [[*RIGHT, (0.8, 0.8, 0.2, 0.2, 0.9)], [(0.38, 0.5, 0.2, 0.2, 0.9)]]
    assert sorted(each[:2] for each in votes_of([], early, [[]] * 40)) == [(0, "missing"), (1, "off")]
