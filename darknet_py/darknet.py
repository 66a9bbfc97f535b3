"""A stand-in for Darknet's ``darknet.py``, with its names, its arguments and its results."""

# ruff: noqa: F401

from ctypes import *  # noqa: F403 (Darknet's file does this, and scripts take these names from it)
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
    add_skipped_class,
    clear_skipped_classes,
    del_skipped_class,
    detect_image,
    get_network_boxes,
    load_meta,
    load_net,
    load_net_custom,
    load_network,
    make_network_boxes,
    network_dimensions,
    network_height,
    network_predict_batch,
    network_width,
    predict,
    predict_image,
    predict_image_letterbox,
    set_gpu,
    show_version_info,
    version_short,
    version_string,
)
from darknet_py.compat.older import array_to_image, c_array, classify, detect, performDetect, sample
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
    """Do nothing, since Python frees the memory, and there is no processor, state or log to set up."""


free_image = free_detections = free_batch_detections = free_ptrs = free_network_ptr = _nothing_to_do
init_cpu = reset_rnn = set_verbose = set_output_stream = _nothing_to_do
hasGPU = True  # Scripts test it before set_gpu, which takes the CPU where there is none.
netMain = metaMain = altNames = None
network_predict = predict

_PREFIXED_IN_C = """network_dimensions show_version_info version_string version_short set_verbose
set_output_stream add_skipped_class del_skipped_class clear_skipped_classes"""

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
        "load_image_v2": load_image,
    }
    | {f"darknet_{name}": globals()[name] for name in _PREFIXED_IN_C.split()}
)
