"""Counts the launches of a GPU's training step and detection, and the bytes that they move. It needs no GPU.

A launch counts each tensor that it is given once and whole, working memory included, whatever a cache holds.
"""

import argparse
from collections import Counter
from typing import NamedTuple

from contender import Work

from darknet_py import DarknetError, ops
from darknet_py.cuda.emulator import driver
from darknet_py.cuda.kernel import Launch, Operand
from darknet_py.cuda.kernels import launches_of
from darknet_py.plan.selection import Search
from darknet_py.runtime.model import Model
from darknet_py.runtime.solver import Solver


class Count(NamedTuple):
    launches: Counter[str]  # By kernel, as are the bytes.
    bytes: Counter[str]
    arena_bytes: int


def planned(work: Work) -> tuple[list[ops.Op], int]:
    """Return the ops of a whole step or detection, and the bytes of their arena."""
    architecture = work.architecture()
    model = Model(architecture, "emulator", "half" if work.half else "float32")
    shape = architecture.input_shape._replace(batch=work.batch)
    if work.train:
        solver = Solver(model)
        plan, update = model.plan(solver.request(shape)), [solver.update_op(work.batch)]
    else:
        heads = tuple((node.index, "y") for node in architecture.heads)
        plan, update = model.plan(Search(shape, "bytes", heads)), []
    return [*plan.ops, *update], 4 * plan.layout.size


def moved_bytes(launch: Launch) -> int:
    """Add up the launch's operands. One that it both reads and writes through two arguments counts twice."""
    operands = (each.tensor for each in launch.arguments if isinstance(each, Operand))
    return sum(tensor.shape.size * tensor.buffer.itemsize for tensor in operands)


def count(work: Work) -> Count:
    steps, arena_bytes = planned(work)
    found = Count(Counter(), Counter(), arena_bytes)
    for launch in (launch for op in steps for launch in launches_of(op)):
        found.launches[launch.kernel.name] += 1
        found.bytes[launch.kernel.name] += moved_bytes(launch)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cfgs", nargs="*", default=["yolox-nano", "yolox-tiny", "yolox-s"], help="files, or shipped names"
    )
    parser.add_argument("--batch", type=int, default=16, help="for training")
    parser.add_argument("--sm", type=int, choices=[75, 80], default=80, help="75 is a T4, with float16")
    parser.add_argument("--float32", action="store_true")
    parser.add_argument("--kernels", action="store_true", help="add a row for each kernel")
    options = parser.parse_args()
    driver.SM, half = options.sm, not options.float32

    print("| Network | Work | Launches | MB moved | MB of arena |\n|---|---|---|---|---|")
    for cfg in options.cfgs:
        step, folded = (Work(cfg, True, options.batch, half=half, folded=each) for each in (False, True))
        works = {"Detection": Work(cfg, False, 1, half=half), f"Step of {options.batch}": step}
        try:
            if folded.architecture().nodes != step.architecture().nodes:
                works[f"Step of {options.batch}, no batch norm"] = folded
            counts = {name: count(work) for name, work in works.items()}
        except DarknetError as error:
            parser.error(str(error))
        for name, (launches, moved, arena) in counts.items():
            print(
                f"| {cfg} | {name} | {launches.total():,} | {moved.total() / 1e6:,.0f} | {arena / 1e6:,.0f} |"
            )
            for kernel, size in moved.most_common() if options.kernels else ():
                print(f"| | `{kernel}` | {launches[kernel]:,} | {size / 1e6:,.1f} | |")


if __name__ == "__main__":
    main()
