"""The program of each rank: it makes the calls to ``train`` in a JSON file, and notes what this rank did."""

import json
import logging
import os
import signal
import sys
from contextlib import ExitStack, chdir
from pathlib import Path
from unittest.mock import patch

from mpi4py import MPI

from darknet_py import DarknetError, train
from darknet_py.inference.predictor import Predictor
from darknet_py.plan import half
from darknet_py.reference.backend import ReferenceBackend
from darknet_py.runtime.solver import Solver
from darknet_py.system.threads import thread_count
from darknet_py.training import deadline, timetable, trainer
from darknet_py.training.chart import Chart
from darknet_py.training.distributed import agreement
from darknet_py.training.distributed.mpi import MpiCommunicator

RANK = MPI.COMM_WORLD.rank


def watched(owner, name, watch):
    original = getattr(owner, name)

    def method(self, *arguments):
        watch(self, *arguments)
        return original(self, *arguments)

    return patch.object(owner, name, method)


def run(call):
    """``call["rank N"]`` has what differs for that rank. The keys in capitals are not for ``train``."""
    options = call | call.get(f"rank {RANK}", {})
    report = {"loaded": [], "scored": [], "sums": [], "log": [], "events": [], "error": None}

    def on_sum(comm, values):
        report["sums"].append(values.size)
        if len(report["sums"]) == options.get("AT_SUM"):
            if "SIGNAL" not in options:
                raise ZeroDivisionError("a fault of this rank's own")
            os.kill(os.getpid(), getattr(signal, options["SIGNAL"]))

    def on_mini_batch(solver, request, images, truth, first):
        iteration = solver.model.iteration + 1
        report["loaded"] += [[iteration, first + row] for row in range(request.shape.batch)]
        if (path := options.get("LOSE")) and iteration == 1:
            Path(path).unlink(missing_ok=True)

    handler = logging.StreamHandler()
    handler.addFilter(lambda record: report["log"].append(record.getMessage()) or True)
    with ExitStack() as stack:
        for context in (
            chdir(options.get("FOLDER", ".")),
            patch.object(logging.getLogger(), "handlers", [handler]),
            patch.object(Chart, "draw"),
            patch.object(timetable, "_FEWEST_BETWEEN_SCORES", 1),
            patch.object(agreement, "__version__", options.get("VERSION", agreement.__version__)),
            patch.object(ReferenceBackend, "half", options.get("HALF")),
            patch.object(half, "FIRST_SCALE", options.get("SCALE", half.FIRST_SCALE)),
            watched(Solver, "_accumulate", on_mini_batch),
            watched(Predictor, "prepare", lambda predictor, image: report["scored"].append(Path(image).name)),
            watched(MpiCommunicator, "allreduce", on_sum),
        ):
            stack.enter_context(context)
        if tick := options.get("TICK"):  # The seconds of an iteration, by a clock that nothing else moves.

            def clock():
                return tick * len({iteration for iteration, _ in report["loaded"]})

            stack.enter_context(patch.object(deadline, "perf_counter", clock))
            stack.enter_context(patch.object(trainer, "perf_counter", clock))
        arguments = {key: value for key, value in options.items() if key.islower() and " " not in key}
        try:
            result = train(callbacks=[lambda event: report["events"].append(event.kind)], **arguments)
            report |= {"history": result.history, "early": result.stopped_early, "paths": list(result.paths)}
        except (DarknetError, KeyboardInterrupt) as error:
            report["error"] = str(error)
    return report | {"threads": thread_count()}


if __name__ == "__main__":
    logging.getLogger("darknet_py").setLevel(logging.INFO)
    plan = Path(sys.argv[1])
    reports = {name: run(call) for name, call in json.loads(plan.read_text()).items()}
    plan.with_suffix(f".{RANK}").write_text(json.dumps(reports))
