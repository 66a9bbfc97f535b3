"""The public ``export``, which saves a detector for other runtimes."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING

from darknet_py.errors import ArgumentError, FileError
from darknet_py.formats import outputs
from darknet_py.formats.paths import PathLike, as_path, optional_path
from darknet_py.inference.arguments import Names, Size, as_count, as_fraction
from darknet_py.inference.model_files import EXPORTED, DarknetFiles
from darknet_py.inference.names import write_labelmap
from darknet_py.runtime.model import Model
from darknet_py.runtime.pretrained import find_weights
from darknet_py.system.display import Block, Displayed, Table
from darknet_py.system.extras import require

if TYPE_CHECKING:
    from darknet_py.conversion.shrinking import Int8Report


@dataclass(frozen=True, repr=False)
class Export(Displayed):
    """The files that ``export`` wrote, with the shapes of their tensors by name."""

    files: list[Path]
    inputs: dict[str, list[int | str]]
    outputs: dict[str, list[int | str]]
    error: float  # The relative difference between the file's outputs and the network's.
    int8: "Int8Report | None" = None

    def _brief(self) -> str:
        return " and ".join(map(str, self.files))

    def _blocks(self) -> Iterator[Block]:
        yield f"Saved {self._brief()}"
        tensors = [
            [f"  {role}", name, f"[{', '.join(map(str, shape))}]"]
            for role, shapes in (("input", self.inputs), ("output", self.outputs))
            for name, shape in shapes.items()
        ]
        yield Table(tensors, "<<<", heading=False)
        if not (report := self.int8):
            yield f"Checked against darknet-py's own outputs: they differ by {self.error:.0e}."
            return
        kept = f"The first {report.float_convolutions} convolutions and the decoding stay in float32."
        yield from (f"Calibrated on {report.calibration_images} images. {kept}", "")
        rows = [
            [name, f"{each.size / 1e6:.2f} MB", f"{1000 * each.seconds:.1f} ms", f"{each.map:.4f}"]
            for name, each in (("float32", report.before), ("int8", report.after))
        ]
        heading = ["", "size", "time here", f"mAP@0.5 on {report.scored_images} other images"]
        yield Table([heading, *rows], "<>>>")


def export(
    model: PathLike,
    weights: PathLike | None = None,
    *,
    out: PathLike,
    names: Names = None,
    size: Size | None = None,
    raw: bool = False,
    nms: bool = False,
    thresh: float | None = None,
    iou_thresh: float | None = None,
    max_objects: int | None = None,
    half: bool = False,
    int8: PathLike | None = None,
    opset: int | None = None,
    labelmap: PathLike | None = None,
) -> Export:
    """Save a detector as ``out``: an .onnx file, or a .param file with its .bin file for NCNN.

    ``model`` is a cfg, a project or a published model's name. The keywords are the command's flags.
    The file is run before it is written, and must give the network's own outputs.
    """
    path = as_path("out", out)
    if (raw and (nms or int8)) or (half and int8):
        raise ArgumentError(f"--{'raw' if raw else 'half'} cannot go with --{'int8' if int8 else 'nms'}.")
    if not nms and (thresh, iou_thresh, max_objects) != (None, None, None):
        problem = "--thresh, --iou-thresh and --max-objects are for --nms."
        raise ArgumentError(f"{problem} Without it, the file gives every box.")
    if not isinstance(opset, Integral | None) or not isinstance(nms, bool):
        raise ArgumentError(f"opset takes a whole number, and nms True or False, not {opset!r} and {nms!r}.")
    _check_target(path, needs_onnx=bool(nms or int8 or opset is not None))
    if labels := optional_path("labelmap", labelmap):
        if labels.resolve() in (path.resolve(), path.with_suffix(".bin").resolve()):
            raise FileError(labels, "the model goes to this file. Give --labelmap another.")
        outputs.check_output(labels, outputs.LABELMAP)
    from darknet_py.conversion.files import ExportOptions, convert

    files = DarknetFiles.read(as_path("model", model), as_path("weights", weights) if weights else None, size)
    options = ExportOptions(
        trained_on=files.provenance(),
        raw=raw,
        half=half,
        opset=opset,
        nms=nms,
        thresh=as_fraction("thresh", 0.25 if thresh is None else thresh),
        iou_thresh=as_fraction("iou_thresh", 0.45 if iou_thresh is None else iou_thresh),
        max_objects=None if max_objects is None else as_count("max_objects", max_objects),
    )
    class_names, report = files.names(names), None
    network = Model(files.architecture, "reference")  # This device needs no compiler.
    network.load(find_weights(files.weights))
    if int8:
        from darknet_py.conversion.calibration import calibration_images
        from darknet_py.conversion.shrinking import convert_to_int8

        with calibration_images(files, as_path("int8", int8)) as (samples, unseen):
            converted, report = convert_to_int8(network, class_names, path, options, samples, unseen)
    else:
        converted = convert(network, class_names, path, options)
    converted.write()
    written = list(converted.files)
    if labels:
        write_labelmap(labels, class_names)
        written.append(labels)
    return Export(written, *converted.shapes(), converted.error, report)


def _check_target(out: Path, needs_onnx: bool) -> None:
    if out.suffix.lower() not in EXPORTED:  # Otherwise a forgotten argument could overwrite the weights.
        raise ArgumentError(f"The file to write must end in .onnx or .param: {str(out)!r} does not.")
    if out.suffix.lower() == ".onnx":
        require("export", "onnx", "onnx", "onnxruntime")
        outputs.check_output(out, outputs.ONNX)
    elif needs_onnx:
        raise ArgumentError("--nms, --int8 and --opset are for ONNX. Leave them out, or write OUT.onnx.")
    else:
        require("export to NCNN", "ncnn", "onnx", "ncnn")
        outputs.check_ncnn_output(out)
