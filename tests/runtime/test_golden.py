"""Tiny networks against what Darknet computes for them. See golden/README.md."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from darknet_py import Network
from darknet_py.layers.architecture import Architecture
from darknet_py.layers.schedule import learning_rate
from darknet_py.runtime.model import Model
from darknet_py.runtime.solver import Solver
from tests.support import relative_error, stored_arrays

GOLDEN = Path(__file__).parents[1] / "golden"
CASES = sorted(path.name for path in GOLDEN.iterdir() if path.is_dir())
# Darknet's gradient or update is wrong in these, so test_true_gradients.py checks their training instead.
CORRECTED = {
    "conv_share",
    "act_gelu_revleaky",
    "act_normalize_channels",
    "local_avgpool",
    "scale_channels_wh",
}
TRAINED = [name for name in CASES if not name.startswith("infer_") and name not in CORRECTED]


def test_no_case_is_missing():
    assert (len(CASES), len(TRAINED)) == (46, 38)


@pytest.mark.parametrize("name", CASES)
def test_every_layer_gives_darknets_output(name, device):
    case = np.load(GOLDEN / name / "case.npz")
    network = Network(GOLDEN / name / "net.cfg", GOLDEN / name / "init.weights", device=device)
    layers = range(sum(key.startswith("infer_") for key in case))
    for index, output in zip(layers, network.forward(case["input"], layers=layers), strict=True):
        assert relative_error(output, case[f"infer_{index}"]) < 1e-4, f"layer {index}"


@pytest.mark.parametrize("name", TRAINED)
def test_three_steps_give_darknets_weights(name, device, tmp_path):
    folder, case = GOLDEN / name, np.load(GOLDEN / name / "case.npz")
    network = Network(folder / "net.cfg", folder / "init.weights", device=device)
    losses = [network.train_step(case["input"], case["truth"]) for _ in range(3)]
    network.save(tmp_path / "ours.weights")

    np.testing.assert_allclose(losses, case["loss"], rtol=1e-4)
    assert (tmp_path / "ours.weights").read_bytes()[:20] == (folder / "trained.weights").read_bytes()[:20]
    architecture = Architecture.load(folder / "net.cfg")
    files = folder / "init.weights", folder / "trained.weights", tmp_path / "ours.weights"
    before, darknets, ours = (stored_arrays(architecture, path) for path in files)
    for key, start in before.items():
        assert relative_error(ours[key] - start, darknets[key] - start) < 1e-3, key


@pytest.mark.parametrize("name", [name for name in CASES if not name.startswith("infer_")])
def test_heads_give_darknets_deltas_and_rates(name, device):
    case = np.load(GOLDEN / name / "case.npz")
    model = Model(Architecture.load(GOLDEN / name / "net.cfg"), device)
    model.load(GOLDEN / name / "init.weights")
    net, heads = model.architecture.net, [node.index for node in model.architecture.heads]
    size, boxes = net.mini_batch, case["truth"].shape[1]
    shape, form = model.describe(case["input"][:size], planar=True)
    wanted = tuple((index, "delta") for index in heads)
    stop = len(model.architecture.nodes)
    plan, program = model.runnable(
        replace(Solver(model).request(shape), form=form, results=wanted, boxes=boxes, stop=stop)
    )
    deltas = []
    for first in range(0, net.batch, size):
        model.set_clock(first, size)
        model.backend.write(plan.images, case["input"][first : first + size])
        model.backend.write(plan.truth, case["truth"][first : first + size])
        program.run()
        deltas.append([model.backend.read(result).transpose(0, 3, 1, 2) for result in plan.results])

    for index, parts in zip(heads, zip(*deltas, strict=True), strict=True):
        assert relative_error(np.concatenate(parts), case[f"head_delta_{index}"]) < 1e-4, f"layer {index}"
    rates = [learning_rate(net, model.iteration + step) for step in (1, 2, 3)]
    np.testing.assert_allclose(rates, case["lr"], rtol=1e-6)
