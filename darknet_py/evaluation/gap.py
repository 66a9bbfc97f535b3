"""Scores a sample of a project's training images, to tell whether more images or more time would help."""

import logging
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from darknet_py.dataset.classes import ClassList
from darknet_py.dataset.findings import Findings
from darknet_py.dataset.migration import record_of
from darknet_py.dataset.opening import open_dataset
from darknet_py.errors import DarknetError
from darknet_py.evaluation.metrics import Evaluation, Gap, Tally
from darknet_py.evaluation.scoring import Scoring, detected
from darknet_py.formats.project import Project
from darknet_py.formats.provenance import Provenance
from darknet_py.inference.predictor import Detecting

log = logging.getLogger(__name__)

_FEWEST_IMAGES, _MOST_IMAGES = 50, 200  # Between the two, it takes as many as were scored.
_WIDE_GAP = 0.05
_LEARNT = 0.97  # The mAP on its training images of a model that has little left to learn from them.


def measure_gap(
    model: Detecting,
    classes: ClassList | None,
    trained_on: Provenance,
    project: Project,
    how: Scoring,
    result: Evaluation,
) -> Gap | None:
    """Compare ``result`` with the score on images that trained the model, if the project has any."""
    try:
        seen = [each for each in record_of(project).images if "train" in each.splits]
        # The digests are as good as random, so their order picks the same fair sample each time.
        seen = sorted((each for each in seen if each.digest in trained_on), key=lambda each: each.digest)
        seen = seen[: min(max(result.images, _FEWEST_IMAGES), _MOST_IMAGES)]
        if not seen:
            return None
        fit = _score([project / each.file for each in seen], model, classes, project, how)
    except DarknetError as error:
        log.info("The training images cannot be scored for comparison: %s", error)
        return None
    return gap_between(fit, result)


def gap_between(fit: Evaluation, result: Evaluation) -> Gap | None:
    """Judge by the classes that have labels both in ``fit``'s training images and in ``result``'s."""
    pairs = zip(fit.classes, result.classes, strict=True)
    if not (shared := [(seen.ap, unseen.ap) for seen, unseen in pairs if seen.truths and unseen.truths]):
        return None
    training, validation = map(fmean, zip(*shared, strict=True))
    margin = 0.0 if result.high is None else result.high - result.map
    helps = {"images": training - validation > max(_WIDE_GAP, margin), "time": training < _LEARNT}
    return Gap(fit.images, training, validation, tuple(each for each in helps if helps[each]))


def _score(
    images: list[Path], model: Detecting, classes: ClassList | None, project: Project, how: Scoring
) -> Evaluation:
    with TemporaryDirectory(prefix="darknet-py-") as folder:
        listed, findings = Path(folder, "sample.txt"), Findings()
        listed.write_text("".join(f"{each.absolute()}\n" for each in images), "utf-8", "surrogateescape")
        with open_dataset(
            project.data, findings=findings, model=classes, splits=["valid"], list_file=listed
        ) as dataset:
            tally = Tally(dataset.classes.names, how.iou_thresh, int(how.points), 0.25)
            unreadable, task = findings.problems.append, "Scoring training images"
            for sample, found in detected(
                how.predictor(model), dataset.samples, unreadable, dataset.columns, task
            ):
                tally.add(found, sample.boxes)
    if findings.problems:
        raise findings.problems[0]
    return tally.evaluation()
