import json

import pytest

from darknet_py.profiling.timing import Cost, Roofline
from tests.cli.running import run
from tests.networks import write_cfg

FLOPS_IN_THE_FIRST_LAYER = 2 * 3 * 3 * 3 * 4 * 8 * 8


def test_each_layer_gets_its_times_and_they_add_up(tmp_path):
    cfg = write_cfg(tmp_path, "bn | route layers=-1 | head")
    facts = json.loads(
        run("bench", cfg, "--device", "cpu", "--seconds", 0, "--batch", 3, "--json", "-").stdout
    )

    first, route, *_ = facts["layers"]
    for name, images in ("detect", 1), ("forward", 3), ("backward", 3):
        # The image needs no gradient, so backward has one product here too.
        assert first[name]["gflops"] * first[name]["milliseconds"] * 1e6 == pytest.approx(
            images * FLOPS_IN_THE_FIRST_LAYER
        )
        assert (
            first[name]["least_milliseconds"] * facts["peak_gflops"] * 1e6
            >= 0.999 * images * FLOPS_IN_THE_FIRST_LAYER
        )
        assert (route[name]["milliseconds"], route[name]["kernels"]) == (0, [])
        assert (
            0
            < sum(layer[name]["milliseconds"] for layer in facts["layers"])
            <= facts[name]["milliseconds"] * 1.001
        )
    assert any(name.startswith("product[") for name in first["detect"]["kernels"])
    assert (
        min(facts["peak_gflops"], facts["peak_gigabytes_per_second"], facts["loader_images_per_second"]) > 0
    )


@pytest.mark.parametrize(
    ("cost", "seconds"),
    [
        (Cost(flops=10**9, bytes=1000), 0.01),
        (Cost(flops=10**9, bytes=1000, kernels=("winograd[6x16,swish]",)), 0.0025),
        (Cost(flops=1000, bytes=80_000), 1e-6),
        (Cost(flops=1000, bytes=20_000_000), 1e-3),
        (Cost(flops=10**9, bytes=10**9), 0.1),
    ],
)
def test_the_least_time_is_that_of_the_arithmetic_or_of_the_cache_that_holds_the_operands(cost, seconds):
    assert Roofline(100, (80, 40, 20, 10)).bounded(cost).least == pytest.approx(seconds)


def test_a_network_with_no_head_is_timed_without_training(tmp_path):
    lines = run(
        "bench", write_cfg(tmp_path, "bn | plain"), "--device", "cpu", "--seconds", 0, "--kernels"
    ).stdout
    assert "above their least, in detect" in lines and "product[" in lines
    assert "backward" not in lines and "Loader" not in lines


def test_a_missing_data_file_is_named(tmp_path):
    result = run("bench", write_cfg(tmp_path, "bn | head"), "--data", tmp_path / "gone.data", status=1)
    assert "gone.data: no such file" in result.stderr
