"""The public ``review``, which runs a model over a whole dataset to find its wrong labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.findings import Findings
from darknet_py.dataset.opening import open_dataset
from darknet_py.evaluation.evaluate import own_data
from darknet_py.evaluation.reviewer import LOWEST_CONFIDENCE, Reviewer
from darknet_py.evaluation.scoring import detected
from darknet_py.evaluation.votes import Vote, combined
from darknet_py.formats.outputs import result_in
from darknet_py.formats.paths import PathLike, as_path, optional_path
from darknet_py.formats.project import Project
from darknet_py.inference.arguments import Size
from darknet_py.inference.model_files import DarknetFiles, ModelFiles
from darknet_py.inference.predictor import Detecting
from darknet_py.inference.tiled_predictor import make_predictor
from darknet_py.project.review.dismissals import Dismissals
from darknet_py.project.review.page import PAGE, PAGE_NAME, outlined, review_page
from darknet_py.project.review.suspect import Suspect
from darknet_py.system.atomic import write_bytes
from darknet_py.system.display import Block, Displayed, Table

_MOST_SUSPECTS, _MOST_ROWS, _MOST_PICTURES = 1000, 20, 12


@dataclass(frozen=True, repr=False)
class Review(Displayed):
    """The suspects in a dataset, likeliest first."""

    images: int
    suspects: list[Suspect]

    def _brief(self) -> str:
        affected = len({each.image for each in self.suspects})
        return f"{len(self.suspects)} suspects in {affected} of {self.images} images"

    def _blocks(self) -> Iterator[Block]:
        if rows := [
            (f"{each.score:.2f}", each.place, each.description) for each in self.suspects[:_MOST_ROWS]
        ]:
            yield Table([("score", "to mend", ""), *rows], "><<")
        yield f"{self._brief()}." + " The list stops there." * (len(self.suspects) == _MOST_SUSPECTS)


def review(
    cfg: PathLike,
    data: PathLike | None = None,
    weights: PathLike | None = None,
    *,
    out: PathLike | None = None,
    size: Size | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> Review:
    """Find missing boxes, wrong classes, boxes that are off and boxes on nothing, in all images of ``data``.

    A project stands for all three files, and ``data`` may be any dataset that ``init`` reads. ``out`` is a
    folder for review.html, which shows each suspect. No label is changed.
    """
    model = as_path("cfg", cfg)
    source = optional_path("data", data) or own_data(model)
    models = checkpoints(model, optional_path("weights", weights), size)
    page = result_in(optional_path("out", out), PAGE_NAME, PAGE)
    with open_dataset(source, model=models[0].classes()) as dataset:
        dataset.samples = list({sample.image: sample for sample in dataset.samples}.values())
        dismissals = Dismissals(source if source.is_dir() else source.parent, models[0].path)
        votes = find_votes(models, dataset, dismissals, device, precision)
        result = Review(len(dataset.samples), [Suspect.of(vote, dataset) for vote in votes])
        # A zip's images can be read only until this block ends.
        shown = list(zip(result.suspects, (dataset.samples[vote.image].image for vote in votes), strict=True))
        if page:
            write_bytes(page, review_page(shown, result.images, cut=len(votes) == _MOST_SUSPECTS))
        pictures = [outlined(rank, *each) for rank, each in enumerate(shown[:_MOST_PICTURES], 1)]
    return result.illustrated(partial(list, pictures))


def find_votes(
    models: Sequence[ModelFiles], dataset: Dataset, dismissals: Dismissals, device: str, precision: str
) -> list[Vote]:
    """Return the likeliest faults that nobody has dismissed."""
    reviewers = (_reviewer(each.load(device, precision), dataset) for each in models)
    votes = combined((each.votes(), each.trust) for each in reviewers)
    standing = (v for v in votes if not dismissals.has(dataset.samples[v.image], Suspect.of(v, dataset)))
    return list(islice(standing, _MOST_SUSPECTS))


def checkpoints(cfg: Path, weights: Path | None, size: Size | None = None) -> list[ModelFiles]:
    """Return the models to run. A project adds its early weights, which have not memorised wrong labels."""
    if weights or not (project := Project.named_by(cfg)):
        return [ModelFiles.read(cfg, weights, size)]
    trained = DarknetFiles.read(cfg, None, size)
    early = (project.run_file(f"{each}.weights") for each in trained.architecture.net.save_early)
    return [trained, *(DarknetFiles(trained.architecture, path) for path in early if path.is_file())]


def _reviewer(model: Detecting, dataset: Dataset) -> Reviewer:
    predictor, findings = make_predictor(model, thresh=LOWEST_CONFIDENCE), Findings()
    found = detected(predictor, dataset.samples, findings.problems.append, dataset.columns)
    reviewer = Reviewer(found, dataset.classes.names)
    findings.report()
    return reviewer
