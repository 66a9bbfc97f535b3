"""yolov4-tiny against the reference: the golden networks are too narrow to reach the fast kernels."""

from dataclasses import replace

import numpy as np
import pytest

from darknet_py.layers.architecture import Architecture
from darknet_py.plan.build import Request
from darknet_py.profiling.stand_in import give_stand_in_weights, random_batch
from darknet_py.runtime.model import Model
from darknet_py.runtime.solver import Solver
from darknet_py.system.threads import set_threads
from tests.support import relative_error, stored_arrays

BATCH = 2


def tiny(device, side=96):
    architecture = Architecture.load("yolov4-tiny", (side, side))
    net = replace(architecture.net, batch=BATCH, subdivisions=1, burn_in=0, learning_rate=0.01)
    model = Model(replace(architecture, net=net), device)
    give_stand_in_weights(model)
    return model


def kernels(model, request):
    return model.runnable(request).program.kernels


def training_kernels(model):
    return kernels(model, Solver(model).request(model.architecture.input_shape._replace(batch=BATCH)))


def trained(model, path):
    loss = Solver(model).step(*random_batch(model.architecture, BATCH)).loss
    model.save(path)
    return loss, stored_arrays(model.architecture, path)


def test_every_layer_matches_the_reference():
    ours, reference = tiny("cpu"), tiny("reference")
    images, layers = random_batch(ours.architecture, BATCH)[0], range(len(ours.architecture.nodes))
    for index, found, expected in zip(
        layers, ours.outputs(images, layers), reference.outputs(images, layers), strict=True
    ):
        assert relative_error(found, expected) < 1e-4, f"layer {index}"


def test_a_training_step_matches_the_reference(tmp_path):
    ours, reference = tiny("cpu"), tiny("reference")
    ours.save(tmp_path / "start")
    start = stored_arrays(ours.architecture, tmp_path / "start")
    (loss, found) = trained(ours, tmp_path / "ours")
    (expected_loss, expected) = trained(reference, tmp_path / "reference")
    assert loss == pytest.approx(expected_loss, rel=1e-4)
    for key, before in start.items():
        assert relative_error(found[key] - before, expected[key] - before) < 1e-3, key


def test_those_are_the_kernels_of_the_benchmark():
    small, full = tiny("cpu"), tiny("cpu", side=416)
    heads = tuple((node.index, "y") for node in small.architecture.heads)
    detecting = [
        kernels(model, Request(model.architecture.input_shape, "bytes", heads)) for model in (small, full)
    ]
    assert detecting[0] == detecting[1]
    assert sum(names.startswith("winograd[") for names in detecting[0]) == 12

    training = [
        {name for names in training_kernels(model) for name in names.split(" + ")} for model in (small, full)
    ]
    assert training[0] == training[1]
    assert {"winograd", "winograd_weight_grad", "weight_grad", "convolve"} <= {
        name.split("[")[0] for name in training[0]
    }


def test_up_to_four_threads_give_the_same_bytes_and_more_the_same_values(tmp_path):
    results = {}
    try:
        for threads in (1, 3, 9):
            set_threads(threads)
            results[threads] = np.concatenate(list(trained(tiny("cpu"), tmp_path / "weights")[1].values()))
    finally:
        set_threads(None)
    assert np.array_equal(results[1], results[3])
    assert relative_error(results[9], results[1]) < 1e-6
