"""Times darknet-py beside its peers on the CPU, taking turns in one run, and prints the ratios.

Needs the ``bench`` extra. Every engine gets the same float32 NCHW images, and the same threads.
"""

import argparse
import statistics
from dataclasses import replace

from contender import OURS, Contender, Work

from darknet_py.system.threads import available_cores

TRAINING_BATCHES = {"yolov4-tiny": 8, "yolo-fastest-1.1": 16, "yolov4": 2, "yolov3-tiny": 8, "yolov7-tiny": 4}


def race(entries: dict[str, tuple[str, Work]], rounds: int, seconds: float) -> dict[str, tuple[float, int]]:
    """The median milliseconds and the peak resident bytes of each entry."""
    for engine, work in entries.values():
        if engine == OURS:
            # Fills the kernel cache, since the compiler's memory is not the network's.
            Contender(engine, work).close()
    contenders = {name: Contender(*entry) for name, entry in entries.items()}
    for _ in range(rounds):
        for contender in contenders.values():
            contender.take_turn(seconds)
    for contender in contenders.values():
        contender.close()
    return {
        name: (1000 * statistics.median(each.times), each.peak_bytes) for name, each in contenders.items()
    }


def against_peers(work: Work, peers: list[str], rounds: int, seconds: float) -> None:
    results = race({engine: (engine, work) for engine in (OURS, *peers)}, rounds, seconds)
    print(work)
    for engine, (milliseconds, peak) in results.items():
        memory = f"{peak / 1e6:8.0f} MB" if work.train else ""
        print(f"  {engine:<14}{milliseconds:10.2f} ms{memory}")
    ratio = min(results[peer][0] for peer in peers) / results[OURS][0]
    verdict = f"  {ratio:.2f} times as fast as the fastest peer"
    if work.train and "torch" in peers:
        verdict += f", in {1 - results[OURS][1] / results['torch'][1]:.0%} less memory than torch"
    print(verdict, flush=True)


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
    parser.add_argument("--peers", nargs="+", choices=["torch", "torch.compile", "onnxruntime", "openvino"])
    parser.add_argument("--half", action="store_true", help="bfloat16 in every engine that has it")
    parser.add_argument("--batch", type=int, help="for training")
    parser.add_argument("--threads", type=int, default=available_cores())
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1.0, help="for each turn")
    arguments = parser.parse_args()

    timing = arguments.rounds, arguments.seconds
    forward = [
        Work(cfg, False, 1, arguments.threads, arguments.half) for cfg in arguments.cfgs or TRAINING_BATCHES
    ]
    training = [
        replace(work, train=True, batch=arguments.batch or TRAINING_BATCHES.get(work.cfg, 8))
        for work in forward
    ]
    if arguments.only in (None, "forward"):
        for work in forward:
            against_peers(work, arguments.peers or ["onnxruntime", "openvino"], *timing)
    if arguments.only in (None, "train"):
        peers = [peer for peer in arguments.peers or () if peer.startswith("torch")]
        for work in training:
            against_peers(work, peers or ["torch", "torch.compile"], *timing)
    if arguments.only in (None, "scaling"):
        scaling(forward[0], *timing)
        scaling(training[0], *timing)


if __name__ == "__main__":
    main()
