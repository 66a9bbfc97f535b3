"""Builds an export, checks it, and puts its files in place."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from onnx import ModelProto

from darknet_py.conversion import checking, variants
from darknet_py.conversion.build import OPSET, metadata_of, to_onnx
from darknet_py.conversion.suppression import MOST_STEPS, Suppression, with_nms
from darknet_py.formats.provenance import UNKNOWN, Provenance
from darknet_py.inference.exported.description import DETECTIONS, INPUT
from darknet_py.inference.nms import distance_power
from darknet_py.runtime.model import Model
from darknet_py.system.atomic import synced_writer, written_together

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class ExportOptions:
    """The form that an exported file is to take, and the training images that it records."""

    trained_on: Provenance = UNKNOWN
    raw: bool = False
    half: bool = False
    opset: int | None = None
    nms: bool = False
    thresh: float = 0.25
    iou_thresh: float = 0.45
    max_objects: int | None = None


class Converted(NamedTuple):
    """The bytes of each file, the ONNX graph behind them, and how far their outputs are from ours."""

    files: dict[Path, bytes]
    graph: ModelProto
    error: float

    def write(self) -> None:
        with written_together(list(self.files)) as partials:
            for partial, data in zip(partials, self.files.values(), strict=True):
                with synced_writer(partial) as file:
                    file.write(data)
            # A .bin file is known by its .param file. After a kill, none may lie beside the wrong one.
            for weights in list(self.files)[1:]:
                weights.resolve().unlink(missing_ok=True)

    def shapes(self) -> tuple[dict[str, list[int | str]], dict[str, list[int | str]]]:
        """Return the shapes of the inputs and of the outputs, by name. NCNN's have no batch axis."""
        first = int(len(self.files) > 1)
        inputs, outputs = (
            {
                each.name: [
                    side.dim_param or side.dim_value for side in each.type.tensor_type.shape.dim[first:]
                ]
                for each in tensors
            }
            for tensors in (self.graph.graph.input, self.graph.graph.output)
        )
        return inputs, outputs


def convert(model: Model, names: Sequence[str], out: Path, options: ExportOptions) -> Converted:
    graph, images = to_onnx(model, names, options.raw, options.trained_on), checking.probe_image(model)
    expected = checking.our_outputs(model, images, options.raw)
    tolerance = checking.FLOAT16 if options.half else checking.FLOAT32
    if out.suffix.lower() == ".param":
        from darknet_py.conversion.ncnn.translate import to_ncnn
        from darknet_py.inference.exported.ncnn_model import NcnnNet, sealed

        network = to_ncnn(graph, model.architecture, options.half)
        layers, weights = network.text, network.weights
        error = checking.checked(
            NcnnNet(layers, weights, out).run(images, list(expected)), expected, tolerance, out
        )
        return Converted(
            {out: sealed(layers, weights, metadata_of(graph)), out.with_suffix(".bin"): weights}, graph, error
        )
    graph = variants.at_opset(graph, OPSET if options.opset is None else options.opset)
    graph = variants.in_float16(graph, model.architecture) if options.half else graph
    error = checking.checked(outputs_of(graph, images, out), expected, tolerance, out)
    return finish(graph, model, out, options, error)


def finish(graph: ModelProto, model: Model, out: Path, options: ExportOptions, error: float) -> Converted:
    """Add NMS to the graph if the options ask for it, check that, and serialise the graph."""
    if options.nms:
        images, net = checking.probe_image(model), model.signature
        before = outputs_of(graph, images, out)
        how = Suppression.nearest(net, options.thresh, options.iou_thresh, options.max_objects)
        graph = with_nms(graph, net, how)
        checking.check_suppression(outputs_of(graph, images, out)[DETECTIONS], before, how, out)
        if how.kind != net.nms_kind and distance_power(net.nms_kind, net.beta_nms) is not None:
            log.warning(
                "ONNX has no form of nms_kind=%s, which spares a box whose centre is far from the better "
                "one's. The file goes by overlap alone, so it keeps fewer boxes in a crowd. With "
                "--max-objects of up to %d it follows the cfg.",
                net.nms_kind,
                MOST_STEPS,
            )
    return Converted({out: graph.SerializeToString()}, graph, error)


def outputs_of(graph: ModelProto, images: np.ndarray, out: Path) -> dict[str, np.ndarray]:
    from darknet_py.inference.exported.onnx_model import session_of

    values = session_of(graph.SerializeToString(), out).run(None, {INPUT: images})
    return dict(zip((each.name for each in graph.graph.output), values, strict=True))
