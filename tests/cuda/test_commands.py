"""Whole commands on the CUDA kernels."""

import json
import re

import numpy as np
import pytest

from darknet_py.cuda.emulator import driver
from darknet_py.cuda.emulator.ptx import Fault
from darknet_py.layers.architecture import Architecture
from darknet_py.runtime.model import Model
from tests.cli.running import run
from tests.support import relative_error, stored_arrays
from tests.training.pets import CONV, Pets


@pytest.mark.parametrize("model", ["yoloface-50k", "yolo-fastest-1.1"])
def test_detect_gives_darknets_boxes(real, model, cuda_device):
    def table(frame):
        objects = frame["objects"]
        rows = [(o["confidence"], o["class_id"], *o["relative_coordinates"].values()) for o in objects]
        return np.array(sorted(rows))

    files = [real / "models" / model / f"{model}.{suffix}" for suffix in ("cfg", "weights")]
    result = run("detect", *files, real / "images" / "dog.jpg", "--json", "-", "--device", cuda_device)
    expected = json.loads((real / "expected" / f"{model}.json").read_text())[0]
    assert expected["filename"] == "images/dog.jpg" and len(expected["objects"]) >= 5
    np.testing.assert_allclose(table(json.loads(result.stdout)[0]), table(expected), atol=1e-4)


def test_three_iterations_with_dropblock_give_the_cpus_weights(tmp_path, cuda_device):
    pets, start = Pets(tmp_path / "pets"), tmp_path / "start.weights"
    pets.write_cfg(max_batches=3, subdivisions=2, learning_rate=0.01, nesterov=1)
    plain = pets.cfg.read_text()
    architecture = Architecture.load(pets.cfg)
    Model(architecture, "reference").save(start)
    before = stored_arrays(architecture, start)

    def changes(device, probability):
        dropblock = f"[dropout]\ndropblock=1\ndropblock_size_abs=4\nprobability={probability}\n"
        pets.cfg.write_text(plain.replace(CONV, CONV + dropblock, 1))
        backup = tmp_path / f"{device.replace(':', '')}-{probability}"
        run("train", pets.cfg, pets.data, start, "--seed", 5, "--backup", backup, "--device", device)
        after = stored_arrays(architecture, backup / "pets_final.weights")
        return {key: after[key] - before[key] for key in before}

    ours, cpus, undropped = changes(cuda_device, 0.9), changes("cpu", 0.9), changes("cpu", 0)
    for key in before:
        assert relative_error(ours[key], cpus[key]) < 1e-3, key
    assert relative_error(undropped[0, "weights"], cpus[0, "weights"]) > 1e-2, "no block was dropped"


def test_selftest_reports_the_machine_and_a_pass(cuda_device):
    output = run("selftest", "--quick", "--device", cuda_device).stdout
    assert re.search(r"^numba-cuda \d", output, re.M) and f"Device: {cuda_device} (" in output
    assert re.search(r"^(\d\d+) of \1 cases passed", output, re.M)


def test_selftest_names_each_failure_and_goes_on(monkeypatch):
    def sabotage(machine, kernel, grid, arguments, run=driver.run):
        if kernel.name == "clamp":
            raise Fault("planted")
        if kernel.name != "fill":
            run(machine, kernel, grid, arguments)

    monkeypatch.setattr(driver, "run", sabotage)
    result = run("selftest", "--quick", "--device", "emulator", status=1)
    assert re.search(r"^FAILED fill.*Fill.y is off", result.stdout, re.M)
    assert re.search(r"^FAILED clamp.*Fault: planted", result.stdout, re.M)
    assert result.stdout.count("FAILED") == 2 and "emulator gives wrong results" in result.stderr
