"""Tiny networks written on one line, such as "conv filters=4 size=3 | maxpool stride=2 | head"."""

from dataclasses import fields, replace
from pathlib import Path

import numpy as np

from darknet_py.layers.architecture import Architecture
from darknet_py.plan.build import Passes
from darknet_py.runtime.model import Model
from darknet_py.runtime.solver import Solver
from tests.support import relative_error

GOLDEN = Path(__file__).parent / "golden"
NET = {"width": 8, "height": 8, "channels": 3, "batch": 2, "learning_rate": 0.01, "decay": 0.05}
NO_PASSES = Passes(**{each.name: False for each in fields(Passes)})
SHORTHAND = {
    "bn": "conv filters=4 size=3 pad=1 batch_normalize=1 activation=leaky",
    "plain": "conv filters=4 size=3 pad=1 activation=leaky",
    "logits": "conv filters=7 activation=linear",
    "yolo": "yolo classes=2 num=1 anchors=3,4",
}


def cfg_text(layers, **net):
    """A word of ``SHORTHAND`` stands for its line, with the keys that follow it added or replaced."""
    lines = ["[net]", *(f"{key}={value}" for key, value in {**NET, **net}.items())]
    for layer in layers.replace("head", "logits | yolo").split("|"):
        first, *given = layer.split()
        name, *usual = SHORTHAND.get(first, first).split()
        options = dict(pair.split("=") for pair in (*usual, *given))
        lines += [f"[{name}]", *map("=".join, options.items())]
    return "\n".join(lines) + "\n"


def write_cfg(folder, layers, **net):
    path = folder / "net.cfg"
    path.write_text(cfg_text(layers, **net))
    return path


def random_model(cfg, device="reference", passes=Passes(), seed=0, precision="auto"):  # noqa: B008
    """Its biases, scales and statistics are random too, so that none can be mixed up unseen."""
    model = Model(Architecture.load(cfg), device, precision, seed=seed, passes=passes)
    model.ensure_values()
    rng = np.random.default_rng(seed)
    for (_, name), tensor in tensors(model).items():
        if name != "weights":
            centre = 0 if name in ("bias", "mean") else 1
            model.backend.write(tensor, (centre + rng.uniform(-0.4, 0.4, tensor.shape)).astype(np.float32))
    return model


def random_batch(model, seed=0):
    """NHWC images, and a truth with two boxes for each."""
    rng, architecture = np.random.default_rng(seed), model.architecture
    batch = architecture.net.images_per_iteration
    truth = rng.uniform(0.15, 0.85, (batch, 2, 5)).astype(np.float32)
    truth[..., 0] = rng.integers(architecture.head.classes if architecture.heads else 1, size=(batch, 2))
    return rng.random((batch, *architecture.input_shape[1:]), np.float32), truth


def tensors(model):
    return {
        (node.index, parameter.name): model.parameters.of(node)[parameter.name]
        for node in model.architecture.nodes
        for parameter in node.parameters
    }


def arrays(model):
    return {key: model.backend.read(tensor).astype(float) for key, tensor in tensors(model).items()}


def assign(model, values):
    for key, array in values.items():
        model.backend.write(tensors(model)[key], array)
    model.weights_changed()


def backward(model, images, truth, results=()):
    """For one mini-batch: the downhill gradient of each trained array, and ``results`` or the deltas."""
    backend, gradients = model.backend, model.parameters.gradients
    shape, form = model.describe(images, planar=False)
    deltas = tuple((node.index, "delta") for node in model.architecture.heads)
    request = replace(
        Solver(model).request(shape), form=form, results=results or deltas, boxes=truth.shape[1]
    )
    plan, program = model.runnable(request)
    model.set_clock(0, len(images))
    backend.write(gradients, np.zeros(gradients.shape))
    backend.write(plan.images, images)
    backend.write(plan.truth, truth)
    program.run()
    found = {
        key: backend.read(replace(tensor, buffer=gradients.buffer)).astype(float)
        for key, tensor in tensors(model).items()
        if tensor.buffer is model.parameters.trained.buffer
    }
    return found, [backend.read(result) for result in plan.results]


def changes(model, steps=2):
    """How far training on one random batch moves each array."""
    before, solver, batch = arrays(model), Solver(model), random_batch(model)
    for _ in range(steps):
        solver.step(*batch)
    return {key: after - before[key] for key, after in arrays(model).items()}


def worst_error(found, expected):
    """Of the arrays' relative errors. One that should be near zero is measured against all together."""
    floor = 1e-3 * np.linalg.norm([np.linalg.norm(array.ravel()) for array in expected.values()])
    assert found.keys() == expected.keys()
    errors = [
        relative_error(np.append(found[key], floor), np.append(array, floor))
        for key, array in expected.items()
    ]
    return np.max(errors)
