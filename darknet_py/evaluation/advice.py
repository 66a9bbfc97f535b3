"""Suggests the one or two things to try next, from where the AP is lost."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict

from darknet_py.dataset.classes import some_of
from darknet_py.evaluation.curves import Curve
from darknet_py.evaluation.metrics import Evaluation
from darknet_py.evaluation.mistakes import BACKGROUND
from darknet_py.inference.predictor import Predictor

_LEAST_LOSS, _MOST = 0.01, 2


def advice_for(result: Evaluation, confusion: Mapping[tuple[int, int], int], tiled: bool) -> tuple[str, ...]:
    assert result.errors and result.errors_by_size
    lost, sentences = asdict(result.errors), []
    for cause in sorted(lost, key=lambda cause: -lost[cause])[:_MOST]:
        if lost[cause] < _LEAST_LOSS:
            break
        weakest = max(result.classes, key=lambda each: getattr(each.errors, cause)).name
        if (
            cause in ("missed", "loose_box")
            and getattr(result.errors_by_size["small"], cause) > lost[cause] / 2
        ):
            fix = "The objects are small, so give init a larger --size" + ", or --tile" * (not tiled)
        elif cause == "wrong_class":
            fix = _about_confusion(result, confusion)
        else:
            fix = _FIXES[cause]
        sentences.append(f"{_CAUSES[cause]} cost {lost[cause]:.3f}, most of all for {weakest}. {fix}.")
    return tuple(sentences)


def about_default_thresh(result: Evaluation, curves: Sequence[Curve]) -> tuple[str, ...]:
    """Warn of the classes that the model finds, but never with the confidence that ``detect`` asks for."""
    pairs = zip(result.classes, curves, strict=True)
    surest = {each.name: curve.scores[curve.hits][0] for each, curve in pairs if curve.hits.any()}
    if not (unsure := [name for name, score in surest.items() if score <= Predictor.thresh]):
        return ()
    start = f"At its default confidence of {Predictor.thresh:g}, detect would find"
    if len(unsure) == len(surest):
        return (f"{start} nothing. Give it --thresh {result.best_thresh}, or train for longer.",)
    return (f"{start} no {some_of(unsure)}. Give it a lower --thresh for that, or train for longer.",)


def _about_confusion(result: Evaluation, confusion: Mapping[tuple[int, int], int]) -> str:
    mixed = [pair for pair in confusion if pair[0] != pair[1] and BACKGROUND not in pair]
    if not mixed:
        return "Train for longer, with more examples of that class"
    label, found = (result.classes[each].name for each in max(mixed, key=confusion.__getitem__))
    return (
        f"{label} is taken for {found}: check their labels with darknet-py review, and add examples of both"
    )


_CAUSES = {
    "missed": "Missed objects",
    "loose_box": "Loose boxes",
    "wrong_class": "Wrong classes",
    "duplicate": "Duplicates",
    "background": "Boxes on background",
}
_FIXES = {
    "missed": "Add images like its worst ones, or train for longer",
    "loose_box": "Train for longer, and check with darknet-py review that the labels are tight",
    "duplicate": "Suppress more of them, as with --nms 0.3",
    "background": "Look for unlabelled objects with darknet-py review, and add images of what it mistakes",
}
