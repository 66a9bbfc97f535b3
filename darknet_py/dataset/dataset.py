"""A dataset that has been read. ``opening.open_dataset`` reads one."""

import logging
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from darknet_py.dataset.classes import ClassList, some_of
from darknet_py.dataset.samples import Sample
from darknet_py.errors import FileError

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Dataset:
    """Labelled images, and the classes that their ids stand for.

    The lists of a .data file give one sample for each line, in their order, so an image may come twice.
    Any other dataset has each image once, in the order of the paths.
    """

    source: Path  # As the user typed it.
    kind: str  # The format, as a message calls it.
    classes: ClassList = field(default_factory=ClassList)
    samples: list[Sample] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # What the reader recognised or chose.
    unlabelled_tests: list[Sample] = field(default_factory=list)  # Left out, but never to be trained on.
    columns: list[int] | None = None  # After ``for_model``, the model's id for each class if they differ.
    own_ids: dict[int, int] | None = None  # With ``columns``, the id that the label files give to each class.
    roots: dict[Path, Path] = field(default_factory=dict)  # The user's name for each folder that was read.

    def split(self, name: str) -> list[Sample]:
        return [sample for sample in self.samples if name in sample.splits]

    def in_classes(self, classes: ClassList) -> "Dataset":
        """Return a copy with the ids of ``classes``, by name. Boxes of other classes are left out."""
        ids = self.classes.ids_in(classes)
        if list(ids.values()) == list(range(len(self.classes))):
            return replace(self, classes=classes)
        return replace(self, classes=classes, samples=[sample.renumbered(ids) for sample in self.samples])

    def for_model(self, model: ClassList) -> "Dataset":
        """Return a copy with the classes that the model has too, in the model's order.

        Classes are matched by name. Where either side has no names, the ids are taken to be the same.
        A class that the model kept is left out unless it has labels, since its boxes cannot be judged.
        """
        ours, where = self.classes, next(iter(self.classes.files), self.source)
        if not (ours.named and model.named):
            if len(ours) > len(model) or (len(ours) < len(model) and ours.named):
                counts = f"it has {len(ours)} classes and the model has {len(model)}, and one has no names."
                fix = "Give it a classes.txt, and the cfg a .names file of its own name."
                raise FileError(self.source, f"{counts} {fix}")
            return self if ours.named else replace(self, classes=model)
        if not (ids := ours.ids_in(model)):
            problem = f"none of its classes ({some_of(ours)}) is one of the model's ({some_of(model)})."
            raise FileError(where, f"{problem} Give each class the name that the model has for it.")
        if model.kept and (labelled := {int(each) for sample in self.samples for each in sample.boxes[:, 0]}):
            ids = {old: new for old, new in ids.items() if old in labelled or new not in model.kept} or ids
        if list(ids.values()) == list(range(len(model))) == list(range(len(ours))):
            return self
        if lacking := ours.missing_from(model):
            message = "The model lacks %d classes of %s, which are not scored: %s."
            log.warning(message, len(lacking), self.as_typed(where), some_of(lacking))
        columns = sorted(set(ids.values()))
        new_ids = {column: index for index, column in enumerate(columns)}
        ids = {old: new_ids[column] for old, column in ids.items()}
        classes = ClassList([model.names[column] for column in columns], ours.files)
        samples = [sample.renumbered(ids) for sample in self.samples]
        own_ids = {new: old for old, new in ids.items()}
        return replace(self, classes=classes, samples=samples, columns=columns, own_ids=own_ids)

    def as_typed(self, text: str | Path) -> str:
        """Spell a path, or those in a message, as the user knows it: ``d.zip/a.jpg`` for a zip's member."""
        text = str(text)
        for root, typed in sorted(self.roots.items(), reverse=True):  # A folder before those above it.
            text = str(typed).join(re.split(rf"{re.escape(str(root))}(?![\w-])", text))
        return text
