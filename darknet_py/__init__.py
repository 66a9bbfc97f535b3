"""Darknet's YOLO trainer and detector. Only the names in ``__all__`` are public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from darknet_py._version import __version__ as __version__

if TYPE_CHECKING:
    from darknet_py import darknet, dnn
    from darknet_py.conversion.importing.files import import_model
    from darknet_py.errors import DarknetError
    from darknet_py.evaluation.evaluate import evaluate
    from darknet_py.formats.project import Project
    from darknet_py.inference.detector import Detector
    from darknet_py.inference.drawing import draw
    from darknet_py.inference.results import Box, Detection, Frame, Track
    from darknet_py.inference.tracking.tracker import Tracker
    from darknet_py.project.checks.check import check
    from darknet_py.project.comparison import compare
    from darknet_py.project.detecting.detect import detect
    from darknet_py.project.exporting import export
    from darknet_py.project.initialising import init
    from darknet_py.project.review.review import review
    from darknet_py.runtime.network import Network
    from darknet_py.training.train import train

__all__ = [
    "Box",
    "DarknetError",
    "Detection",
    "Detector",
    "Frame",
    "Network",
    "Project",
    "Track",
    "Tracker",
    "check",
    "compare",
    "darknet",
    "detect",
    "dnn",
    "draw",
    "evaluate",
    "export",
    "import_model",
    "init",
    "review",
    "train",
]

# Imported on first use, so that the command line starts without NumPy or Numba.
_HOMES = {
    "DarknetError": "errors",
    "Detector": "inference.detector",
    "Network": "runtime.network",
    "Tracker": "inference.tracking.tracker",
    "draw": "inference.drawing",
    **dict.fromkeys(("Box", "Detection", "Frame", "Track"), "inference.results"),
    "check": "project.checks.check",
    "compare": "project.comparison",
    "evaluate": "evaluation.evaluate",
    "detect": "project.detecting.detect",
    "export": "project.exporting",
    "review": "project.review.review",
    "init": "project.initialising",
    "Project": "formats.project",
    "import_model": "conversion.importing.files",
    "train": "training.train",
}


def __getattr__(name: str) -> Any:
    if name in ("darknet", "dnn"):
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
