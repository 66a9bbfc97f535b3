"""A stand-in for Darknet's ``darknet.py``, with its names, its arguments and its results."""

# ruff: noqa: F401

from ctypes import POINTER, c_char_p, c_float, c_int, pointer
from types import SimpleNamespace as _Namespace

from darknet_py.compat.detections import (
    bbox2points,
    class_colors,
    decode_detection,
    do_nms_obj,
    do_nms_sort,
    draw_boxes,
    non_max_suppression_fast,
    print_detections,
    remove_negatives,
    remove_negatives_faster,
)
from darknet_py.compat.images import (
    copy_image_from_bytes,
    letterbox_image,
    load_image,
    make_image,
    rgbgr_image,
)
from darknet_py.compat.networks import (
    detect_image,
    get_network_boxes,
    load_meta,
    load_net,
    load_net_custom,
    load_network,
    make_network_boxes,
    network_height,
    network_predict_batch,
    network_width,
    predict,
    predict_image,
    predict_image_letterbox,
    set_gpu,
)
from darknet_py.compat.structures import (
    BOX,
    DETECTION,
    DETNUMPAIR,
    IMAGE,
    METADATA,
    DETECTIONPtr,
    FloatPtr,
    IntPtr,
)


def _nothing_to_do(*arguments: object) -> None:
    """Python frees the memory, kernels are compiled for the machine, and no layer has a recurrent state."""


free_image = free_detections = free_batch_detections = free_ptrs = free_network_ptr = _nothing_to_do
init_cpu = reset_rnn = _nothing_to_do
network_predict = predict

# Some scripts go to the C library itself, where some of the functions have other names.
lib = _Namespace(
    **{name: value for name, value in globals().items() if callable(value) and not name.startswith("_")}
    | {
        "cuda_set_device": set_gpu,
        "get_metadata": load_meta,
        "load_image_color": load_image,
        "load_network": load_net,
        "load_network_custom": load_net_custom,
        "network_predict_image": predict_image,
        "network_predict_image_letterbox": predict_image_letterbox,
        "network_predict_ptr": predict,
    }
)
