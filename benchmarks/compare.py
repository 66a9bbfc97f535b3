"""Times darknet-py beside its peers on the CPU, taking turns in one run, and prints the ratios.

Needs the ``bench`` extra. Every engine gets the same float32 NCHW images, and the same threads.
"""

import argparse
import statistics
from dataclasses import replace
from pathlib import Path

from contender import OURS, Contender, Work

from darknet_py.system.threads import available_cores

TRAINING_BATCHES = {
    "yolox-nano": 8,
    "yolo-fastest-1.1": 16,
    "yolox-tiny": 4,
    "yolov4-tiny": 8,
    "yolov4": 2,
    "yolov3-tiny": 8,
    "yolov7-tiny": 4,
}
_EARLIER = "earlier"


def race(
    entries: dict[str, tuple[str | Path, Work]], rounds: int, seconds: float
) -> dict[str, tuple[float, int]]:
    """The median milliseconds and the peak resident bytes of each entry."""
    contenders = {name: Contender(*entry) for name, entry in entries.items()}
    for _ in range(rounds):
        for contender in contenders.values():
            contender.take_turn(seconds)
    for contender in contenders.values():
        contender.close()
    return {
        name: (1000 * statistics.median(each.times), each.peak_bytes) for name, each in contenders.items()
    }


def spread(values: list[float]) -> str:
    return f"{statistics.median(values):.2f}" + (
        f" ({min(values):.2f} to {max(values):.2f})" if values[1:] else ""
    )


def against_peers(work: Work, peers: list[str], arguments: argparse.Namespace) -> None:
    engines: dict[str, str | Path] = {engine: engine for engine in (OURS, *peers)}
    engines |= {_EARLIER: arguments.earlier.absolute()} if arguments.earlier else {}
    if work.train and "torch" in peers:
        Contender(
            OURS, work
        ).close()  # Fills the kernel cache, since the compiler's memory is not the network's.
    entries = {name: (engine, work) for name, engine in engines.items()}
    runs = [race(entries, arguments.rounds, arguments.seconds) for _ in range(arguments.runs)]
    print(work)
    for name in engines:
        memory = f", {runs[0][name][1] / 1e6:.0f} MB" if work.train else ""
        print(f"  {name:<14}{spread([run[name][0] for run in runs])} ms{memory}")
    for title, rivals in (
        ("the fastest peer", peers),
        ("the earlier commit", [_EARLIER] * bool(arguments.earlier)),
    ):
        if rivals:
            ratios = [min(run[rival][0] for rival in rivals) / run[OURS][0] for run in runs]
            print(f"  {spread(ratios)} times as fast as {title}", flush=True)
    if work.train and "torch" in peers:
        print(f"  {1 - runs[0][OURS][1] / runs[0]['torch'][1]:.0%} less memory than torch", flush=True)


def scaling(work: Work, rounds: int, seconds: float) -> None:
    variants = {
        "all": work,
        "one thread": replace(work, threads=1),
        "tenfold": replace(work, batch=10 * work.batch),
    }
    results = race({name: (OURS, each) for name, each in variants.items()}, rounds, seconds)
    base = results["all"][0]
    print(f"{work}: {base:.2f} ms")
    print(f"  {work.threads} threads are {results['one thread'][0] / base:.2f} times as fast as one")
    print(f"  ten times the batch takes {results['tenfold'][0] / base:.2f} times as long", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cfgs", nargs="*", help="cfg files, or names of shipped ones")
    parser.add_argument("--only", choices=["train", "forward", "scaling"])
    parser.add_argument("--peers", nargs="*", choices=["torch", "torch.compile", "onnxruntime", "openvino"])
    parser.add_argument("--half", action="store_true", help="bfloat16 in every engine that has it")
    parser.add_argument("--batch", type=int, help="for training")
    parser.add_argument("--threads", type=int, default=available_cores())
    parser.add_argument(
        "--earlier", type=Path, metavar="FOLDER", help="a checkout of another commit, to time too"
    )
    parser.add_argument("--runs", type=int, default=1, help="each with new processes")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1.0, help="for each turn")
    arguments = parser.parse_args()

    timing, chosen = (arguments.rounds, arguments.seconds), arguments.peers
    forward = [
        Work(cfg, False, 1, arguments.threads, arguments.half) for cfg in arguments.cfgs or TRAINING_BATCHES
    ]
    training = [
        replace(work, train=True, batch=arguments.batch or TRAINING_BATCHES.get(work.cfg, 8))
        for work in forward
    ]
    if arguments.only in (None, "forward"):
        for work in forward:
            against_peers(work, ["onnxruntime", "openvino"] if chosen is None else chosen, arguments)
    if arguments.only in (None, "train"):
        peers = [peer for peer in ("torch", "torch.compile") if chosen is None or peer in chosen]
        for work in training:
            against_peers(work, peers, arguments)
    if arguments.only in (None, "scaling"):
        scaling(forward[0], *timing)
        scaling(training[0], *timing)


if __name__ == "__main__":
    main()
