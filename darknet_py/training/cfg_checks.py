"""Loads a run's cfg, and checks that it can be trained."""

import logging
from dataclasses import replace

from darknet_py.dataset.findings import Findings
from darknet_py.dataset.multiscale import MultiScale
from darknet_py.errors import DarknetError
from darknet_py.layers.architecture import Architecture
from darknet_py.layers.net_options import NetOptions
from darknet_py.training.settings import Settings

log = logging.getLogger(__name__)


def rescheduled(net: NetOptions, iterations: int | None) -> NetOptions:
    """Stretch the schedule over another number of iterations."""
    if iterations is None:
        return net
    factor = iterations / net.max_batches if net.max_batches else 1
    steps = tuple(round(step * factor) for step in net.steps)
    return replace(net, max_batches=iterations, burn_in=round(net.burn_in * factor), steps=steps)


def load_detector(settings: Settings) -> Architecture:
    architecture = Architecture.load(settings.cfg)
    _ = architecture.head  # Refuses a network that detects nothing.
    return architecture


def check_cfg(architecture: Architecture, scales: MultiScale, findings: Findings) -> bool:
    """Check the cfg for training. Return whether it is sound enough for its memory to be worked out."""
    net, error = architecture.net, architecture.net_section.error
    earlier = len(findings.problems)
    for check in architecture.check_runnable, architecture.check_trainable:
        with findings.gathering():
            check()
    sound = len(findings.problems) == earlier
    if net.channels not in (1, 3, 4):
        findings.problems.append(error("channels", "does not fit images, which have 1, 3 or 4 channels."))
    if net.batch == 1:
        fix = "In [net], set batch=64 and subdivisions=16, or others that suit the memory."
        findings.problems.append(error("batch", f"is 1, as in a cfg left in its form for testing. {fix}"))
    elif net.images_per_iteration < net.batch:
        used = f"so each iteration uses {net.images_per_iteration} images"
        log.warning("%s", error("batch", f"does not divide by subdivisions={net.subdivisions}, {used}."))
    if net.max_batches == 0:
        fix = "Set it to the number of iterations, such as 2000 for each class, or use --iterations."
        findings.problems.append(error("max_batches", f"leaves nothing to train. {fix}"))
    elif net.burn_in >= net.max_batches:
        effect = "so the learning rate never reaches its value. Lower it to a tenth of the run or less"
        log.warning("%s", error("burn_in", f"lasts all {net.max_batches} iterations, {effect}."))
    if net.cutmix or net.mixup in (2, 4):
        key = "cutmix" if net.cutmix else "mixup"
        log.warning(
            "%s", error(key, "asks for CutMix, which is for classifiers. As in Darknet, it is not used.")
        )
    for width, height, _ in scales.all_shapes() if scales.random else ():
        try:
            architecture.resized(width, height)
        except DarknetError:
            problem = f"lets random= pick {width}x{height}, a size that this network cannot take."
            fix = "Set resize_step to the network's largest stride, such as 64."
            findings.problems.append(error("resize_step", f"{problem} {fix}"))
            return False
    return sound
