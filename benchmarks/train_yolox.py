"""Trains a YOLOX on one batch in both precisions, and fails unless their losses fall alike.

The shipped cfg gets stand-in weights, so this needs neither a download nor the onnx package.
"""

import argparse
import sys
import time
from dataclasses import replace

import numpy as np

from darknet_py import DarknetError
from darknet_py.layers.architecture import Architecture
from darknet_py.profiling.stand_in import give_stand_in_weights, random_batch
from darknet_py.runtime.model import Model
from darknet_py.runtime.solver import Solver

TOLERANCE = 0.1  # Of the fall in float32.
_LEAST_FALL = 0.1  # Of the first loss. Two runs that learn nothing agree too.
_TRAINING = {"subdivisions": 1, "burn_in": 0, "adam": True, "learning_rate": 0.0004}


def losses(architecture: Architecture, device: str, precision: str, iterations: int) -> list[float]:
    model = Model(architecture, device, precision)
    give_stand_in_weights(model, gain=1.5)  # Swish shrinks a signal, and no batch norm restores it.
    solver, batch = Solver(model), random_batch(architecture, architecture.net.batch)
    return [solver.step(*batch).loss for _ in range(iterations)]


def problem(single: list[float], half: list[float]) -> str | None:
    fall = single[0] - single[-1]
    if not (np.isfinite(single + half).all() and fall >= _LEAST_FALL * single[0]):
        return "The loss did not fall, or did not stay finite."
    if abs(half[-1] - single[-1]) > TOLERANCE * fall:
        return f"Half precision's loss did not fall to within {TOLERANCE:.0%} as far as float32's."
    return None


def main() -> str | None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cfgs", nargs="*", default=["yolox-nano", "yolox-tiny"], help="files, or shipped names"
    )
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--size", type=int, default=128)
    parser.add_argument("--iterations", type=int, default=40)
    options = parser.parse_args()
    for cfg in options.cfgs:
        runs = []
        try:
            whole = Architecture.load(cfg, (options.size, options.size))
            architecture = replace(whole, net=replace(whole.net, batch=4, **_TRAINING))
            for precision in "float32", "half":
                start = time.perf_counter()
                runs.append(run := losses(architecture, options.device, precision, options.iterations))
                took = f"{len(run)} iterations in {time.perf_counter() - start:.0f} s"
                print(f"{cfg}, {precision}: loss from {run[0]:.2f} to {run[-1]:.2f}, {took}", flush=True)
        except DarknetError as error:
            return f"{cfg}: {error}"
        if found := problem(*runs):
            return f"{cfg}: {found}"
    return None


if __name__ == "__main__":
    sys.exit(main())
