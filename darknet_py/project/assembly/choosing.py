"""``init --classes`` and ``--rename``: keeps, orders, renames and merges the classes of datasets."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from darknet_py.dataset.classes import ClassList, class_name, some_of
from darknet_py.dataset.dataset import Dataset
from darknet_py.errors import ArgumentError, DarknetError, suggestion


@dataclass(frozen=True)
class ClassChoice:
    """New names for some classes, and the classes to keep under their new names, in their order."""

    renames: Mapping[str, str] = field(default_factory=dict)
    kept: Sequence[str] | None = None

    @classmethod
    def of(cls, classes: str | Iterable[str] | None, rename: Mapping[str, str] | None) -> "ClassChoice":
        """Check the keywords of ``init``. Text is taken for names with commas between them."""
        if isinstance(classes, set | frozenset) or not isinstance(classes, Iterable | None):
            raise ArgumentError("classes must be a list of names, in the order that they are to have.")
        if not isinstance(rename, Mapping | None):
            raise ArgumentError("rename must be a dict from old names to new ones.")
        names = filter(str.strip, classes.split(",")) if isinstance(classes, str) else classes
        kept = None if names is None else [_name(each, "--classes") for each in names]
        if kept is not None and (not kept or len(set(kept)) < len(kept)):
            raise ArgumentError("--classes needs at least one name, and each name only once.")
        return cls(
            {_name(old, "--rename"): _name(new, "--rename") for old, new in (rename or {}).items()}, kept
        )

    def check(self, datasets: Sequence[Dataset]) -> None:
        """Refuse a name that no dataset has, which is most likely mistyped."""
        names = list(dict.fromkeys(name for dataset in datasets for name in dataset.classes))
        renamed = [name for dataset in datasets for name in self.renamed(dataset.classes.names)]
        for flag, asked, known in ("--rename", self.renames, names), ("--classes", self.kept or (), renamed):
            for name in ClassList(list(asked)).missing_from(known):
                problem = f"{flag} names {name!r}, but no dataset has that class.{suggestion(name, known)}"
                after = " after --rename" * (known is renamed and bool(self.renames))
                raise DarknetError(f"{problem} The classes{after} are {some_of(dict.fromkeys(known))}.")

    def renamed(self, names: Sequence[str]) -> list[str]:
        new, ids = list(self.renames.values()), ClassList(list(names)).ids_in(self.renames)
        return [new[ids[index]] if index in ids else name for index, name in enumerate(names)]

    def applied(self, classes: ClassList) -> tuple[ClassList, dict[int, int]]:
        """Return the list that is left of ``classes``, and the id in it of each class that is kept."""
        if not (self.renames or self.kept):
            return classes, {index: index for index in range(len(classes))}
        renamed = ClassList(self.renamed(classes.names))
        names = list(dict.fromkeys(renamed))
        if self.kept:
            names = [self.kept[index] for index in sorted(set(renamed.ids_in(self.kept).values()))]
        return ClassList(names), renamed.ids_in(names)

    def apply(self, dataset: Dataset) -> None:
        """Renumber the dataset. Two classes that are merged may both have had a box on one object."""
        if not (self.renames or self.kept):
            return
        dataset.classes, ids = self.applied(dataset.classes)
        dataset.samples = [sample.renumbered(ids) for sample in dataset.samples]
        for sample in dataset.samples:
            first = np.unique(sample.boxes, axis=0, return_index=True)[1]
            sample.keep(np.isin(np.arange(len(sample.boxes)), first))


def _name(value: object, flag: str) -> str:
    try:
        return class_name(value, Path(flag))
    except DarknetError:
        raise ArgumentError(f"{flag} needs class names, not {value!r}.") from None
