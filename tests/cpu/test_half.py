"""bfloat16 on the CPU: each form of the tile, and whole runs."""

import os
import subprocess
import sys
from dataclasses import replace

import llvmlite.binding as llvm
import pytest
from llvmlite import ir

from darknet_py import evaluate
from darknet_py.cpu import pair_tile, target
from darknet_py.errors import DeviceError
from darknet_py.layers.architecture import Architecture
from darknet_py.plan.footprint import Footprint
from darknet_py.profiling.stand_in import give_stand_in_weights, random_batch
from darknet_py.runtime.model import Model
from darknet_py.runtime.solver import Solver
from darknet_py.selftest import cpu_half
from tests.cli.running import run
from tests.support import relative_error
from tests.training.pets import Pets, weights_in

SCRIPT = """
import re
from darknet_py.cpu.target import half_form
from darknet_py.runtime.devices import open_backend
from darknet_py.selftest.half import cases_for
from darknet_py.selftest.runner import check_case

backend = open_backend("cpu", "half")
pattern = "copy|conv(?!.*(mish|logistic|depthwise|group))"
results = [check_case(backend, case) for name, case in cases_for(backend).items() if re.match(pattern, name)]
print(half_form(), len(results), *(each for each in results if not each.passed), sep="\\n")
"""


@pytest.mark.slow
@pytest.mark.parametrize("form", [form for form in target.half_forms() if form != target.half_form()])
def test_the_other_forms_match_the_reference(form):
    environment = {**os.environ, "DARKNET_PY_BFLOAT16": form}
    used, cases, *failures = subprocess.check_output(
        [sys.executable, "-c", SCRIPT], env=environment, text=True
    ).splitlines()
    assert (used, failures) == (form, [])
    assert int(cases) > 200


@pytest.mark.skipif(not target.IS_X86, reason="Only this processor's assembler is at hand.")
@pytest.mark.parametrize(("form", "instruction"), [("amx", "tdpbf16ps"), ("avx512", "vdpbf16ps")])
def test_the_form_assembles_for_a_processor_that_has_it(form, instruction):
    floats, halves, number = ir.FloatType().as_pointer(), ir.IntType(16).as_pointer(), ir.IntType(64)
    kind = ir.FunctionType(ir.VoidType(), [floats, number, halves, number, halves, number, ir.IntType(1)])
    function = ir.Function(ir.Module(), kind, "tile")
    builder = ir.IRBuilder(function.append_basic_block())
    pair_tile.emit_start(builder, form)
    pair_tile.EMITTERS[form](builder, *function.args)
    pair_tile.emit_end(builder, form)
    builder.ret_void()
    machine = llvm.Target.from_triple(target.TRIPLE).create_target_machine(cpu="sapphirerapids")
    text = str(function.module)
    assert len(machine.emit_object(llvm.parse_assembly(text))) > 500
    assert machine.emit_assembly(llvm.parse_assembly(text)).count(instruction) >= 4


@pytest.mark.skipif(target.half_form() == "widening", reason="This processor has no bfloat16 instructions.")
def test_wrong_results_on_first_use_name_the_next_form(tmp_path, monkeypatch):
    backend = Model(Architecture.load("quickstart"), "cpu", "half").backend
    monkeypatch.setattr(cpu_half, "cpu_folder", lambda: tmp_path)
    monkeypatch.setattr("darknet_py.selftest.runner.LONG_SUM_TOLERANCE", -1)
    with pytest.raises(DeviceError, match=r"gives wrong results.*DARKNET_PY_BFLOAT16="):
        cpu_half.check_once(backend)
    assert not list(tmp_path.iterdir())


def test_selftest_names_the_form():
    assert (
        f"multiplied by {target.half_form()}"
        in run("selftest", "--quick", "--device", "cpu", "--precision", "half").stdout
    )


@pytest.mark.parametrize("cfg", ["yolo-fastest-1.1", "yolov4-tiny"])
def test_a_step_is_close_to_that_in_float32_in_less_memory(cfg):
    full = Architecture.load(cfg)
    assert Footprint.of(full, "bfloat16").bytes_for(16) < 0.65 * Footprint.of(full).bytes_for(16)
    small = replace(
        Architecture.load(cfg, (96, 96)), net=replace(full.net, width=96, height=96, batch=4, subdivisions=1)
    )
    (images, truth), heads, results = random_batch(small, 4), [node.index for node in small.heads], []
    for precision in "half", "float32":
        give_stand_in_weights(model := Model(small, "cpu", precision))
        results.append((model.outputs(images, heads)[0], Solver(model).step(images, truth).loss))
    assert 0 < relative_error(results[0][0], results[1][0]) < 0.02
    assert results[0][1] == pytest.approx(results[1][1], rel=0.05)


def test_the_map_is_that_of_float32(real):
    folder = real / "models" / "yolo-fastest-1.1"
    files = folder / "yolo-fastest-1.1.cfg", real / "coco" / "coco.data", folder / "yolo-fastest-1.1.weights"
    assert evaluate(*files, device="cpu", precision="half").map == pytest.approx(0.266720, abs=0.005)


def test_a_run_repeats_and_resumes_exactly_and_the_cfg_can_choose_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pets = Pets(tmp_path)
    pets.write_cfg(max_batches=12)
    pets.train(backup="float32")
    pets.train(backup="asked", precision="half")
    pets.write_cfg(max_batches=12, cpu_half=1)
    pets.train(backup="refused", precision="float32")
    pets.train_until(5)
    pets.train(resume=True)
    final = {
        name: weights_in(tmp_path / name)["pets_final.weights"] for name in ("float32", "asked", "refused")
    }
    assert (
        weights_in(pets.backup)["pets_final.weights"]
        == final["asked"]
        != final["float32"]
        == final["refused"]
    )
