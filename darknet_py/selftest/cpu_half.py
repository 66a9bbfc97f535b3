"""Checks a processor's bfloat16 instructions against the reference, once, before their first use."""

from contextlib import suppress

from darknet_py.cpu.compiler import cpu_folder
from darknet_py.cpu.target import half_form, half_forms
from darknet_py.errors import DeviceError, FileError
from darknet_py.ops.backend import Backend
from darknet_py.system.atomic import write_text

_CASES = "conv-3x3-stride-2", "conv-1x1-255-filters", "conv-grad-weights-1x1-many-channels-and-pixels"


def check_once(backend: Backend) -> None:
    form = half_form()
    if form == "widening" or (mark := cpu_folder() / f"{form}.passed").exists():
        return
    from darknet_py.selftest.half import cases_for
    from darknet_py.selftest.runner import check_case

    cases = [cases_for(backend)[name] for name in _CASES]
    backend.prepare([op for case in cases for op in case.build()[0]])
    for case in cases:
        if not (result := check_case(backend, case)).passed:
            other = half_forms()[half_forms().index(form) + 1]
            raise DeviceError(
                f"This processor's {form} gives wrong results: {result}. Set DARKNET_PY_BFLOAT16={other}, "
                "and report this with the output of `darknet-py selftest --device cpu --precision half`."
            )
    with suppress(OSError, FileError):  # Then it is only checked again next time.
        write_text(mark, "")
