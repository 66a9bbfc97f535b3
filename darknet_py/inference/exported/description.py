"""What an exported file records of itself. Each key of its metadata holds JSON."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from darknet_py.errors import FileError
from darknet_py.formats.provenance import UNKNOWN, Provenance
from darknet_py.layers.signature import Signature

INPUT, BOXES, SCORES, DETECTIONS = "images", "boxes", "scores", "detections"
AGAIN = "Export it again with darknet-py export."
_FOR_OTHERS = (
    "Convert a YOLOX with darknet-py import, or export a cfg and its weights with darknet-py export."
)
_COLOURS = {1: "grey", 3: "RGB", 4: "RGBA"}
_NMS_KINDS = "default", "greedynms", "diounms", "cornersnms"


class Description(NamedTuple):
    """A detector's signature, names and training images."""

    signature: Signature
    names: Sequence[str]
    trained_on: Provenance = UNKNOWN

    def metadata(self) -> dict[str, Any]:
        net = self.signature
        sizes = {"width": net.width, "height": net.height, "channels": net.channels}
        pixels = {"color": _COLOURS.get(net.channels), "scale": 1 / 255, "letterbox": net.letterbox}
        tiles = {"tiles": {"largest_object": net.largest_object}} if net.tile else {}
        nms = {"kind": net.nms_kind, "beta": net.beta_nms}
        history = {} if self.trained_on == UNKNOWN else {"trained_on": self.trained_on.as_json()}
        return {"names": list(self.names), "preprocessing": sizes | pixels, "nms": nms, **tiles, **history}

    @classmethod
    def of(cls, metadata: Mapping[str, Any], path: Path) -> "Description":
        if "preprocessing" not in metadata:
            problem = "darknet-py did not export this model, so its outputs and its classes are unknown."
            raise FileError(path, f"{problem} {_FOR_OTHERS}")
        if "heads" in metadata:
            raise FileError(path, "it was exported with --raw, so it gives no boxes. Export it without.")
        try:
            given, nms, names = metadata["preprocessing"], metadata["nms"], metadata["names"]
            width, height, channels = (int(given[key]) for key in ("width", "height", "channels"))
            if min(width, height, channels) < 1 or nms["kind"] not in _NMS_KINDS:
                raise ValueError
            if not isinstance(names, list) or set(map(type, names)) != {str}:
                raise ValueError
            inputs = width, height, channels, len(names), bool(given["letterbox"])
            tiles = "tiles" in metadata, int(metadata.get("tiles", {}).get("largest_object", 0))
            iou, most = float(nms["iou"]) if "iou" in nms else None, int(nms.get("max_objects") or 0)
            signature = Signature(*inputs, nms["kind"], float(nms["beta"]), *tiles, nms_inside=iou)
            signature = signature._replace(
                thresh_inside=float(nms.get("thresh", 0)), max_objects_inside=most or None
            )
            trained_on = Provenance.from_json(metadata.get("trained_on", UNKNOWN.as_json()), path)
            return cls(signature, names, trained_on)
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
            raise FileError(path, f"its metadata is damaged. {AGAIN}") from None
