"""The one place that picks a back end."""

from darknet_py.backend import Backend
from darknet_py.errors import DeviceError, suggestion

DEVICES = ("auto", "cpu", "reference")
PRECISIONS = ("auto", "float32")


def open_backend(device: str = "auto", precision: str = "auto") -> Backend:
    if precision not in PRECISIONS:
        raise DeviceError(f"Precision {precision!r} is not available. Use auto or float32.")
    if device == "reference":
        from darknet_py.reference.backend import ReferenceBackend

        return ReferenceBackend()
    if device in ("auto", "cpu"):
        from darknet_py.cpu.backend import CpuBackend

        return CpuBackend()
    raise DeviceError(f"Unknown device {device!r}.{suggestion(device, DEVICES)} Use: {', '.join(DEVICES)}.")
