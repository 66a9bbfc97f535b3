"""Assembles PTX for a real GPU, to see what its machine code takes."""

import re
from typing import NamedTuple

from cuda.core import Linker, LinkerOptions, ObjectCode


class Cubin(NamedTuple):
    """A kernel's machine code, and the resources that it uses."""

    code: bytes
    registers: int
    stack_bytes: int
    spilled_bytes: int
    shared_bytes: int


def to_cubin(ptx: str, sm: int) -> Cubin:
    options = LinkerOptions(arch=f"sm_{sm}", ptxas_options=["-v"], no_cache=True)
    linker = Linker(ObjectCode.from_ptx(ptx.encode()), options=options)
    code, log = linker.link("cubin").code, linker.get_info_log()
    assert "registers" in log and "spill stores" in log, (
        log
    )  # Only shared memory goes unmentioned when it is 0.
    figures = ("registers", "bytes stack", "bytes spill stores", "bytes smem")
    return Cubin(code, *(max(map(int, re.findall(rf"(\d+) {figure}", log)), default=0) for figure in figures))
