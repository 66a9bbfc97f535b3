"""What was asked of a run."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from darknet_py.dataset.migration import record_of
from darknet_py.errors import DarknetError, FileError
from darknet_py.formats.data import read_data
from darknet_py.formats.durations import as_seconds
from darknet_py.formats.project import RECORD, START, Project, data_of, weights_of
from darknet_py.formats.record import TimeBudget

_LARGEST = 2**31 - 1
_LEAST = {"seed": 0, "save_every": 1, "iterations": 1, "patience": 1, "map_every": 1, "map_epochs": 0}
# What a resumed run takes from its state, unless it is given again. The device belongs to the machine.
_LASTING: dict[str, type] = {
    "seed": int,
    "map": bool,
    "map_every": int,
    "patience": int,
    "iterations": int,
    "time": float,
    "save_every": int,
    "skip_bad": bool,
    "map_epochs": int,
    "iou_thresh": float,
    "thresh": float,
}
_LENGTH = {"iterations", "time"}  # Giving either to a resumed run replaces both.


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The arguments of ``train``. ``map_epochs`` and the two thresholds are Darknet's flags for the mAP."""

    cfg: Path
    data: Path
    weights: Path | None = None
    seed: int = 0
    clear: bool = False
    resume: bool = False
    map: bool = False
    map_every: int | None = None
    patience: int | None = None
    save_every: int | None = None
    backup: Path | None = None
    iterations: int | None = None
    time: float | None = None  # In seconds.
    budget: TimeBudget | None = None  # The project's, if init was given a time.
    skip_bad: bool = False
    device: str = "auto"
    precision: str = "auto"
    gpus: tuple[int, ...] = ()  # For the ranks of a machine, in their order.
    map_epochs: int = 4
    iou_thresh: float = 0.5
    thresh: float = 0.25
    numbered_every: int | None = None  # In the place of the .data file's ``saveweights``.
    as_darknet: bool = False  # Files are found and labels read as Darknet does it, for ``detector train``.
    labelled_only: bool = False  # The mAP leaves out classes that have no label, as it does for a project.
    score_start: bool = False  # The starting weights count for the best, as they do for a project.
    given: frozenset[str] = frozenset()  # The names of those that are not merely defaults.

    @classmethod
    def of(cls, **values: Any) -> Settings:
        """Make settings from a command's arguments, in which None stands for one that was not given."""
        in_project = Project.named_by(values["cfg"])
        given = _with_files({name: value for name, value in values.items() if value is not None})
        if given.keys() & {"patience", "map_every"}:
            given.setdefault("map", True)
        if "time" in given:
            given["time"] = as_seconds(given["time"])
        scored = bool(in_project) and read_data(given["data"]).has("valid")
        defaults: dict[str, Any] = dict.fromkeys(("labelled_only", "score_start"), bool(in_project))
        defaults["map"] = scored
        if in_project and (in_project / RECORD).is_file():
            defaults["budget"] = record_of(in_project).budget
        return cls(**(defaults | given), given=frozenset(given))

    def __post_init__(self) -> None:
        for name, least in _LEAST.items():
            value = getattr(self, name)
            optional = value is None and getattr(Settings, name) is None
            if not optional and not (isinstance(value, Integral) and least <= int(value) <= _LARGEST):
                raise DarknetError(
                    f"{name} must be a whole number from {least} to {_LARGEST}, not {value!r}."
                )
        for name in "iou_thresh", "thresh":
            if not (isinstance(value := getattr(self, name), Real) and 0 <= value <= 1):  # type: ignore[operator]
                raise DarknetError(f"{name} must be a number from 0 to 1, not {value!r}.")
        if self.time is not None:
            as_seconds(self.time)
        if self.patience and not self.map:
            raise DarknetError("patience follows the mAP, so it cannot go with map=False.")

    def lasting(self) -> dict[str, Any]:
        """Return the flags that the state remembers, in JSON's types. Defaults are left out."""
        values = {name: getattr(self, name) for name in _LASTING}
        return {
            name: _LASTING[name](value) for name, value in values.items() if value != getattr(Settings, name)
        }

    def continuing(self, earlier: Mapping[str, Any]) -> Settings:
        kept = {name: earlier[name] for name in _LASTING if name in earlier and name not in self.given}
        for name, value in kept.items():
            if type(value) is not _LASTING[name]:
                raise DarknetError(f"{name} cannot be {value!r}.")
        if "map" in self.given and not self.map:
            kept.pop("patience", None)
        if self.given & _LENGTH:
            kept = {name: value for name, value in kept.items() if name not in _LENGTH}
        return replace(self, **kept)


def _starting_weights(project: Project) -> Path:
    """The project's own file, or a published model's name."""
    if published := record_of(project).start.published:
        return Path(published)
    if not (project / START).is_file():
        problem = f"this project has no {START}, and its record names no published model."
        raise FileError(project.folder, f"{problem} Give the weights to start from after the folder.")
    return project / START


def _with_files(given: dict[str, Any]) -> dict[str, Any]:
    """Replace each project's folder among the arguments by its files."""
    if project := Project.named_by(given["cfg"]):
        if (
            "weights" not in given
            and (data := given.get("data"))
            and not (data.suffix.lower() == ".data" or data.is_dir())
        ):
            given["weights"] = given.pop("data")
        given["cfg"], given["data"] = project.cfg, data_of(given.get("data", project.data))
        given["weights"] = given.get("weights") or _starting_weights(project)
    if "data" not in given:
        raise DarknetError(f"{given['cfg']} is no project's folder, so a .data file must follow it.")
    if "weights" in given:
        given["weights"] = weights_of(given["weights"])
    return given | {"data": data_of(given["data"])}
