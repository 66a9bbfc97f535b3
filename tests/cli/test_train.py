import re

import pytest
from click.testing import CliRunner
from rich.console import Console

from darknet_py.cli import console
from darknet_py.cli.main import program
from tests.training.pets import Pets


@pytest.fixture
def pets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Pets(tmp_path / "[my] pets")


def train(*words, terminal=False):
    with pytest.MonkeyPatch.context() as patch:
        drawn_on = Console(stderr=True, force_terminal=True, width=100, _environ={"TERM": "xterm"})
        patch.setattr(console, "terminal", lambda: drawn_on if terminal else None)
        return CliRunner().invoke(
            program, ["train", *map(str, words), "--device", "cpu"], catch_exceptions=False
        )


def test_plain_lines_go_to_standard_error_and_the_results_to_standard_output(pets):
    result = train(pets.cfg, pets.data, "--map", "--iterations", 5)
    assert result.exit_code == 0
    assert re.search(
        r"^5/5  loss \d+\.\d+  [\d.]+ images/s  0:00:00 left\n5/5  mAP@0\.5 ", result.stderr, re.M
    )
    assert "\x1b" not in result.stderr and "\r" not in result.stderr
    for name in "pets_final.weights", "pets_best.weights", "chart_pets.png":
        assert str(pets.backup / name) in result.stdout


def test_a_terminal_gets_a_bar(pets):
    result = train(pets.cfg, pets.data, "--map", terminal=True)
    assert re.search(r"(━|--).* 1/6 loss \d+\.\d+", result.stderr) and re.search(
        r"(━|--).* 1/2 Scoring", result.stderr
    )
    assert re.search(r"6/6  loss \d+\.\d+  [\d.]+ images/s  0:00:00 left", result.stderr)
    assert result.stderr.count("\x1b[?25l") == result.stderr.count("\x1b[?25h") > 0, "the cursor comes back"


def test_darknets_order_and_flags_give_the_same_run(pets):
    assert train(pets.cfg, pets.data, "--seed", 3, "--backup", "a", "--clear").exit_code == 0
    assert train(pets.data, pets.cfg, "--seed", 3, "--backup", "b", "-clear").exit_code == 0
    first, second = (pets.folder.parent / name / "pets_final.weights" for name in "ab")
    assert first.read_bytes() == second.read_bytes()


def test_a_missing_image_is_refused_unless_skipped(pets):
    (pets.folder / "images/2.png").unlink()
    refused = train(pets.cfg, pets.data)
    assert refused.exit_code == 1 and "train.txt:3: images/2.png" in refused.stderr
    assert "--skip-bad" in refused.stderr
    assert not pets.backup.exists()
    skipped = train(pets.cfg, pets.data, "--skip-bad", "--save-every", 2)
    assert "Warning: Bad images, left out (1)" in skipped.stderr
    assert pets.saved() == [
        "chart_pets.png",
        "pets.state",
        "pets_final.weights",
        "pets_history.csv",
        "pets_last.weights",
        "pets_trained_on.json",
    ]


def test_patience_stops_the_run_and_a_resume_says_why_again(pets):
    pets.write_cfg(max_batches=900, learning_rate=0)
    (pets.folder / "images/6.txt").write_text("0 .5 .5 .001 .001")  # Never found, so the mAP stays 0.
    (pets.folder / "valid.txt").write_text("images/6.png")
    for flags in ["--patience", 1], ["--resume"]:
        result = train(pets.cfg, pets.data, *flags)
        assert result.exit_code == 0 and "pets_history.csv" in result.stdout
        assert (
            "Stopped at iteration 200 of 900: the mAP has not risen above 0.0000 in 1 scoring."
            in result.stderr
        )
    assert "Training on" not in result.stderr
