"""Checks on what callers of the Python API pass, so that a mistake gets a ``DarknetError``."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from pathlib import Path

from darknet_py.errors import DarknetError, suggestion
from darknet_py.formats.paths import PathLike, as_path
from darknet_py.formats.shipped import find_cfg
from darknet_py.inference.names import class_ids
from darknet_py.layers.architecture import Architecture
from darknet_py.layers.signature import Signature
from darknet_py.runtime.pretrained import PUBLISHED

Size = int | tuple[int, int]
Names = PathLike | Iterable[str] | None


def as_fraction(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise DarknetError(f"{name} must be a number from 0 to 1, not {value!r}.")
    return float(value)


def as_count(name: str, value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise DarknetError(f"{name} must be a whole number above 0, not {value!r}.")
    return int(value)


def as_rate(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0.001 <= float(value) <= 1000:
        raise DarknetError(f"fps must be from 0.001 to 1000 frames a second, not {value!r}.")
    return float(value)


def gpu_device(index: int) -> str:
    """Name the device for one of Darknet's GPU numbers. Scripts say 0 even where there is no GPU."""
    return "cpu" if index < 0 else f"cuda:{index}" if index else "auto"


def load_detector_cfg(cfg: PathLike, size: Size | None = None) -> Architecture:
    """Load a cfg, at ``size`` if that is given, and check that it can run and has a head."""
    architecture = Architecture.load(as_path("cfg", cfg), None if size is None else as_size(size))
    architecture.check_runnable()
    architecture.check_classes()
    return architecture


def own_weights(cfg: Path) -> Path:
    """Return the weights that go with a published model's name, as ``load_model`` takes them."""
    name, names = str(cfg), ", ".join(PUBLISHED)
    if name in PUBLISHED and not cfg.is_file():
        return cfg
    if find_cfg(cfg) != cfg and name.removesuffix(".cfg") not in PUBLISHED:
        problem = f"{name} has no published weights to download."
    elif find_cfg(cfg).is_file():
        is_cfg = find_cfg(cfg).suffix.lower() == ".cfg"
        problem = (
            f"{name} is a cfg, which needs its weights." if is_cfg else f"{name} is not a published model."
        )
    else:
        problem = f"{name} is neither a file nor a published model.{suggestion(name.lower(), PUBLISHED)}"
    raise DarknetError(f"{problem} Give a cfg and a weights file, or one of these names alone: {names}.")


def as_size(size: object) -> tuple[int, int]:
    sides = tuple(size) if isinstance(size, Iterable) else (size, size)
    if len(sides) != 2 or not all(isinstance(side, Integral) and int(side) > 0 for side in sides):
        raise DarknetError(f"size must be a whole number above 0, or (width, height), not {size!r}.")
    return int(sides[0]), int(sides[1])


def check_reachable(thresh: float | tuple[float, ...], net: Signature) -> None:
    """Refuse a threshold below the one that an exported file applies itself."""
    if (lowest := min(thresh) if isinstance(thresh, tuple) else thresh) < net.thresh_inside:
        raise DarknetError(
            f"--thresh {lowest:g} cannot be applied: this exported file already drops boxes up to confidence "
            f"{net.thresh_inside:g}. Export it with --thresh {lowest:g}, or without --nms."
        )


def class_thresholds(
    thresh: object, names: Sequence[str], default: float = 0.25
) -> float | tuple[float, ...]:
    """Read one threshold, or a mapping from class names or ids, in which None stands for the rest."""
    if not isinstance(thresh, Mapping):
        return default if thresh is None else as_fraction("thresh", thresh)
    rest = as_fraction("thresh", thresh.get(None, default))
    if not thresh.keys() - {None}:
        return rest
    values = [rest] * len(names)
    for key, value in thresh.items():
        for class_id in () if key is None else class_ids([key], names):
            values[class_id] = as_fraction(f"The threshold of {key}", value)
    return tuple(values)
