"""Darknet's YOLO trainer and detector. Only the names in ``__all__`` are public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from darknet_py._version import __version__ as __version__

if TYPE_CHECKING:
    from darknet_py import darknet as darknet
    from darknet_py import dnn as dnn
    from darknet_py.conversion.importing.files import import_model as import_model
    from darknet_py.errors import DarknetError as DarknetError
    from darknet_py.evaluation.evaluate import evaluate as evaluate
    from darknet_py.formats.project import Project as Project
    from darknet_py.inference.detector import Detector as Detector
    from darknet_py.inference.drawing import draw as draw
    from darknet_py.inference.results import Box as Box
    from darknet_py.inference.results import Detection as Detection
    from darknet_py.inference.results import Frame as Frame
    from darknet_py.inference.results import Track as Track
    from darknet_py.inference.tracking.counter import Counter as Counter
    from darknet_py.inference.tracking.tracker import Tracker as Tracker
    from darknet_py.project.checks.check import check as check
    from darknet_py.project.comparison import compare as compare
    from darknet_py.project.detecting.detect import detect as detect
    from darknet_py.project.editor.label import label as label
    from darknet_py.project.exporting import export as export
    from darknet_py.project.initialising import init as init
    from darknet_py.project.review.review import review as review
    from darknet_py.runtime.network import Network as Network
    from darknet_py.training.train import train as train

# Imported on first use, so that the command line starts without NumPy or Numba.
_HOMES = {
    "Counter": "inference.tracking.counter",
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
    "import_model": "conversion.importing.files",
    "label": "project.editor.label",
    "review": "project.review.review",
    "init": "project.initialising",
    "Project": "formats.project",
    "train": "training.train",
}
__all__ = sorted([*_HOMES, "darknet", "dnn"])


def __getattr__(name: str) -> Any:
    if name in ("darknet", "dnn"):
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
