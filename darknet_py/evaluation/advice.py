"""Suggests the one or two things to try next, from where the AP is lost."""

from collections.abc import Mapping
from dataclasses import asdict

from darknet_py.evaluation.metrics import Evaluation
from darknet_py.evaluation.mistakes import BACKGROUND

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
