"""Which class reads which section, and why the other sections of Darknet are refused."""

from darknet_py.errors import suggestion
from darknet_py.formats.cfg import Section
from darknet_py.layers.base import Layer
from darknet_py.layers.batchnorm import Batchnorm
from darknet_py.layers.connected import Connected
from darknet_py.layers.convolutional import Convolutional
from darknet_py.layers.dropout import Dropout
from darknet_py.layers.epilogue import PORT
from darknet_py.layers.gates import Sam, ScaleChannels
from darknet_py.layers.pools import Avgpool, LocalAvgpool, Maxpool
from darknet_py.layers.region import Region
from darknet_py.layers.reorg import Reorg, Reorg3d
from darknet_py.layers.route import Route
from darknet_py.layers.shortcut import Shortcut
from darknet_py.layers.upsample import Upsample
from darknet_py.layers.yolo import GaussianYolo, Yolo

_KINDS: tuple[type[Layer], ...] = (
    Avgpool,
    Batchnorm,
    Connected,
    Convolutional,
    Dropout,
    GaussianYolo,
    LocalAvgpool,
    Maxpool,
    Region,
    Reorg,
    Reorg3d,
    Route,
    Sam,
    ScaleChannels,
    Shortcut,
    Upsample,
    Yolo,
)
LAYERS: dict[str, type[Layer]] = {
    **{kind.section.lower(): kind for kind in _KINDS},
    **{"conv": Convolutional, "conn": Connected, "max": Maxpool, "avg": Avgpool, "local_avg": LocalAvgpool},
}
_OF_PORTS = """mixconv2d mixconv se focus spp sppf reorg2 route_lhalf shift_channels control_channels
shift_channels_2d control_channels_2d alternate_channels select_channels dwt deformableconvolutional
depthwise depthwise_convolutional batchnorm2d jde scale_spatial featureconcat2 featureconcat3 eca cbam"""
_REFUSED = {
    **dict.fromkeys(
        ("rnn", "gru", "lstm", "crnn", "conv_lstm", "history"), "recurrent layers are out of scope"
    ),
    **dict.fromkeys(("detection", "local"), "YOLOv1 is out of scope"),
    **dict.fromkeys(
        ("softmax", "soft", "cost", "crop", "normalization", "lrn"),
        "it belongs to classifiers, and darknet-py runs detectors",
    ),
    **dict.fromkeys(_OF_PORTS.split(), PORT),
    "contrastive": "contrastive training is out of scope",
    **dict.fromkeys(("implicit", "implicit_add", "implicit_mul"), "Darknet never trains it"),
    **dict.fromkeys(("empty", "silence"), "[route] with layers=-1 does the same"),
    "activation": "set activation= on the layer before it instead",
    **dict.fromkeys(("net", "network"), "a cfg has only one, at its start"),
}


def layer_kind(section: Section) -> type[Layer]:
    if section.name in LAYERS:
        return LAYERS[section.name]
    if section.name in _REFUSED:
        raise section.error(None, f"is not supported: {_REFUSED[section.name]}.")
    raise section.error(None, f"is not a known layer.{suggestion(section.name, LAYERS)}")
