"""``darknet-py summary``: lists a cfg's layers and its memory."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from darknet_py.cli import options
from darknet_py.errors import DarknetError, FileError
from darknet_py.formats.outputs import Kind
from darknet_py.formats.project import cfg_of, weights_of
from darknet_py.system.display import Table

if TYPE_CHECKING:
    from darknet_py.layers.architecture import Architecture
    from darknet_py.layers.nodes import Node


@click.command()
@click.argument("cfg", type=options.PATH)
@click.argument("weights", type=options.PATH, required=False)
@options.size_option
@options.json_option
def summary(cfg: Path, weights: Path | None, size: tuple[int, int] | None, json_file: Path | None) -> None:
    """List the layers of CFG with their shapes and costs. With WEIGHTS, say whether they fit it."""
    from darknet_py.layers.architecture import Architecture

    architecture = Architecture.load(cfg_of(cfg), size)
    weights = weights and weights_of(weights)
    options.check_output(json_file, Kind.report("summary", "width", "height", "channels", "parameters"))
    net = architecture.net
    facts: dict[str, Any] = {
        "width": net.width,
        "height": net.height,
        "channels": net.channels,
        "parameters": sum(node.parameter_count for node in architecture.nodes),
        "bflops": architecture.bflops,
        "weights_bytes": architecture.weights_bytes,
        **_training(architecture),
        "layers": [_layer(node) for node in architecture.nodes],
    }
    lines = list(_table(architecture, facts))
    if weights:
        try:
            facts["weights"] = _fit(architecture, weights)
        except FileError:
            if not json_file:
                options.report(lines, facts, None)
            raise
        lines.append(_fit_line(architecture, weights, **facts["weights"]))
    options.report(lines, facts, json_file)


def _training(architecture: "Architecture") -> dict[str, Any]:
    from darknet_py.training.memory import MemoryNeed

    try:
        architecture.check_runnable()
        architecture.check_trainable()
        need = MemoryNeed.of(architecture)
        return {"training_bytes": need.total, "image_cache_bytes": need.image_cache_on_cpu()}
    except DarknetError as error:
        return {"training_bytes": None, "image_cache_bytes": None, "training_problem": str(error)}


def _layer(node: "Node") -> dict[str, Any]:
    return {
        "index": node.index,
        "section": node.name,
        "width": node.shape.width,
        "height": node.shape.height,
        "channels": node.shape.channels,
        "parameters": node.parameter_count,
        "bflops": node.flops / 1e9,
    }


def _table(architecture: "Architecture", facts: dict[str, Any]) -> Iterator[str]:
    rows = [("", "layer", "from", "detail", "output", "parameters", "BFLOPs")]
    for node in architecture.nodes:
        sources = "" if node.sources == (node.index - 1,) else ", ".join(map(str, node.sources))
        shape = f"{node.shape.width} x {node.shape.height} x {node.shape.channels}"
        costs = (
            f"{node.parameter_count:,}" * bool(node.parameter_count),
            f"{node.flops / 1e9:.3f}" * bool(node.flops),
        )
        rows.append((str(node.index), node.name, sources, node.detail, shape, *costs))
    yield from Table(rows, "><<<>>>").lines()
    yield (
        "\nInput {width} x {height} x {channels}: {parameters:,} parameters, {bflops:.3f} BFLOPs, "
        "{weights_bytes:,} bytes of weights."
    ).format(**facts)
    if (needed := facts["training_bytes"]) is None:
        yield f"It cannot be trained as it is. {facts['training_problem']}"
    else:
        net = architecture.net
        batching = f"batch={net.batch} and subdivisions={net.subdivisions}"
        yield f"Training with {batching} needs {needed / 2**30:.2f} GiB of memory ({needed:,} bytes)."
        most = (needed + facts["image_cache_bytes"]) / 2**30
        yield f"With the decoded images that it keeps, it takes up to {most:.2f} GiB of what is free here."


def _fit(architecture: "Architecture", weights: Path) -> dict[str, int]:
    from darknet_py.plan.parameters import fit_weights

    fit = fit_weights(architecture, weights, partial=True)
    return {"layers": fit.layers, "seen": fit.header.seen}


def _fit_line(architecture: "Architecture", weights: Path, layers: int, seen: int) -> str:
    if layers < len(architecture.nodes):
        share = f"the first {layers} of {len(architecture.nodes)} layers"
        return f"{weights} fits {share}: enough to train from, but not to detect."
    return f"{weights} fits, and has seen {seen:,} images."
