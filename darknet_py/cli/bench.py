"""``darknet-py bench``: times each layer of a network on this machine."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import click

from darknet_py.cli import options
from darknet_py.cli.console import status
from darknet_py.formats.outputs import Kind
from darknet_py.formats.project import cfg_of, data_of
from darknet_py.system.display import Table

if TYPE_CHECKING:
    from darknet_py.layers.architecture import Architecture
    from darknet_py.ops.backend import Backend
    from darknet_py.profiling.timing import Cost

_PASSES = ("detect", "forward", "backward")
_DIGITS = {"milliseconds": 3, "least_milliseconds": 3, "gflops": 0, "gigabytes_per_second": 1}
_LARGEST_DEFAULT_BATCH, _LOSSES = 8, 5


@click.command()
@click.argument("cfg", type=options.PATH)
@click.option(
    "--batch",
    type=click.IntRange(1, 1 << 16),
    metavar="N",
    help="Images in a training mini-batch. The default is the cfg's, up to 8.",
)
@click.option(
    "--data",
    type=options.PATH,
    help="Time the loader on this .data file's training images, not on generated ones.",
)
@click.option(
    "--seconds",
    type=click.FloatRange(0, 3600),
    default=2.0,
    metavar="S",
    help="How long to time each pass (2).",
)
@click.option("--kernels", is_flag=True, help="Name the kernels that each layer runs.")
@options.size_option
@options.device_options
@options.json_option
def bench(
    cfg: Path,
    batch: int | None,
    data: Path | None,
    seconds: float,
    kernels: bool,
    size: tuple[int, int] | None,
    device: str,
    precision: str,
    json_file: Path | None,
) -> None:
    """Time each layer of CFG: detecting in one image, and forward and backward in training."""
    from darknet_py.layers.architecture import Architecture
    from darknet_py.profiling.stand_in import give_stand_in_weights
    from darknet_py.profiling.timing import Cost, measure_roofline, profile_detection, profile_training
    from darknet_py.runtime.model import Model
    from darknet_py.system.threads import thread_count

    architecture = Architecture.load(cfg_of(cfg), size)
    data = data and data_of(data)
    options.check_output(json_file, Kind.report("bench", "device", "threads", "batch"))
    batch = batch or min(architecture.net.mini_batch, _LARGEST_DEFAULT_BATCH)
    # A cfg in its form for testing has batch=1, but its training is still worth timing.
    model = Model(
        replace(architecture, net=replace(architecture.net, batch=batch, subdivisions=1)), device, precision
    )
    give_stand_in_weights(model)
    facts: dict[str, Any] = {"device": model.backend.name, "threads": thread_count(), "batch": batch}
    if architecture.heads:
        status("Timing the loader")
        facts["loader_images_per_second"] = _loader_rate(architecture, data, seconds, model.backend)
    status("Timing the network")
    roofline = measure_roofline(model.backend, seconds / 2)
    facts["peak_gflops"], facts["peak_gigabytes_per_second"] = (
        roofline.gflops,
        roofline.gigabytes_per_second[-1],
    )
    passes = {"detect": profile_detection(model, roofline, 1, seconds)}
    if architecture.heads:
        training = profile_training(model, roofline, batch, seconds)
        passes |= {"forward": training.forward, "backward": training.backward}
        facts["update"] = _figures(training.update)
    facts |= {name: _figures(Cost.total(costs)) for name, costs in passes.items()}
    facts["layers"] = [
        {
            "index": node.index,
            "section": node.name,
            **{name: _figures(costs[node.index]) for name, costs in passes.items()},
        }
        for node in architecture.nodes
    ]
    options.report(
        [*_table(architecture, facts, kernels), "", *_largest_losses(facts), *_totals(facts)],
        facts,
        json_file,
    )


def _loader_rate(
    architecture: "Architecture", data: Path | None, seconds: float, backend: "Backend"
) -> float:
    from darknet_py.dataset.classes import ClassList
    from darknet_py.dataset.opening import open_dataset
    from darknet_py.profiling.loading import generated_samples, loader_rate
    from darknet_py.system.threads import thread_count

    classes = architecture.head.classes
    with TemporaryDirectory() as folder:
        if data:
            model = ClassList.numbered(classes, architecture.path)
            with open_dataset(data, model=model, splits=["train"]) as dataset:
                return loader_rate(architecture, dataset.samples, thread_count(), seconds, backend)
        samples = generated_samples(Path(folder), classes)
        return loader_rate(architecture, samples, thread_count(), seconds, backend)


def _figures(cost: "Cost") -> dict[str, Any]:
    rates = {"gflops": cost.gflops, "gigabytes_per_second": cost.gigabytes_per_second}
    times = {"milliseconds": 1000 * cost.seconds, "least_milliseconds": 1000 * cost.least}
    return {**times, **rates, "kernels": list(cost.kernels)}


def _table(architecture: "Architecture", facts: dict[str, Any], kernels: bool) -> Iterator[str]:
    passes = [name for name in _PASSES if name in facts]

    def cells(figures: dict[str, Any]) -> Iterator[str]:
        for name in passes:
            for key, digits in _DIGITS.items():
                yield f"{figures[name][key]:.{digits}f}" if figures[name][key] else ""

    titles = [title for name in passes for title in (f"{name} ms", "least", "GFLOP/s", "GB/s")]
    rows = [("", "layer", "output", *titles, "")]
    for node, layer in zip(architecture.nodes, facts["layers"], strict=True):
        names = dict.fromkeys(kernel for name in passes for kernel in layer[name]["kernels"] if kernels)
        output = f"{node.shape.width}x{node.shape.height}x{node.shape.channels}"
        rows.append((str(node.index), f"{node.name} {node.detail}", output, *cells(layer), " ".join(names)))
    rows.append(("", "all", "", *cells(facts), ""))
    return Table(rows, "><>" + ">>>>" * len(passes) + "<").lines()


def _largest_losses(facts: dict[str, Any]) -> Iterator[str]:
    for name in (name for name in _PASSES if name in facts):
        lost = {
            each["index"]: each[name]["milliseconds"] - each[name]["least_milliseconds"]
            for each in facts["layers"]
        }
        worst = sorted(lost, key=lost.__getitem__, reverse=True)[:_LOSSES]
        listed = ", ".join(f"{index} ({lost[index]:.3f} ms)" for index in worst if lost[index] > 0)
        yield f"Layers furthest above their least, in {name}: {listed or 'none'}."


def _totals(facts: dict[str, Any]) -> Iterator[str]:
    device = facts["device"] + (f", {facts['threads']} threads" if facts["device"] == "cpu" else "")
    peaks = f"{facts['peak_gflops']:.0f} GFLOP/s, {facts['peak_gigabytes_per_second']:.1f} GB/s"
    yield f"Peaks on {device}: {peaks}."
    yield f"Detection: {facts['detect']['milliseconds']:.2f} ms an image, without reading it or NMS."
    if "update" in facts:
        forward, backward, update = (
            facts[name]["milliseconds"] for name in ("forward", "backward", "update")
        )
        times = f"{forward + backward:.1f} ms for {facts['batch']} images, {update:.1f} ms to update"
        yield f"Training: {times}; {1000 * facts['batch'] / (forward + backward + update):.1f} images/s."
        yield f"Loader: {facts['loader_images_per_second']:.0f} images/s on its own, decoding each afresh."
