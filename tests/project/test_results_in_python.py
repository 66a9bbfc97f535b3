import json
import pickle
import shutil
from pathlib import Path

import pytest

from darknet_py import DarknetError, check, compare, detect, evaluate, export, review, train
from tests.browser import chromium
from tests.cli.running import run
from tests.inference import toy

NAME = "<img src=x onerror=\"document.title='run'\">&amp;"


@pytest.fixture(autouse=True)
def projects(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "a", "b":
        toy.write_trained(Path(name), [NAME, "green", "blue"])
        shutil.copy(f"{name}/backup/model_best.weights", f"{name}/start.weights")
        Path(name, "images/a.txt").write_text(toy.labels([(0, 0, 1), (0, 3, 2)]))


@pytest.mark.parametrize(("function", "command"), [(evaluate, "map"), (review, "review"), (check, "check")])
def test_a_result_has_the_json_and_the_text_of_its_command(function, command):
    result = function("a", **{"sheet": "augmented.jpg"} if function is check else {})
    printed = run(command, "a", "--json", "out.json").stdout
    assert printed.splitlines() == list(result.lines())
    assert json.loads(Path("out.json").read_text()) == json.loads(json.dumps(result.as_dict()))
    assert pickle.loads(pickle.dumps(result)) == result


def test_compare_takes_a_list_of_projects_and_draws_its_chart():
    result = compare(["a", Path("b")], out="out")
    assert [each.project for each in result.runs] == ["a", "b"] and Path("out/compare.png").is_file()
    assert result.as_dict().keys() == json.loads(run("compare", "a", "b", "--json", "-").stdout).keys()
    for one in "ab", Path("a"), ["a"]:
        with pytest.raises(DarknetError, match="two projects"):
            compare(one)


@pytest.mark.parametrize("spoilt", ["images/b.txt", "images/b.png", "model.cfg", "dataset.data"])
def test_check_returns_problems_and_writes_nothing(spoilt):
    Path("a", spoilt).write_text("nonsense\n")
    result = check("a")
    assert any(Path(spoilt).name in each for each in result.problems)
    assert result.problems[0] in str(result)
    assert sorted(each.name for each in Path().iterdir()) == ["a", "b"]


def test_results_have_short_reprs_and_show_in_a_notebook_with_names_as_text():
    results = [evaluate("a"), review("a"), compare(["a", "b"]), check("a"), detect("a", "a/images")]
    results += [export("a", out="a.onnx"), train("b", backup="run", iterations=2)]
    assert all(len(repr(each)) < 100 for each in results)
    cells = "".join(f"<section>{each._repr_html_()}</section>" for each in results)
    Path("cells.html").write_text(f"<meta charset=utf-8><title>quiet</title>{cells}", encoding="utf-8")
    with chromium() as browser:
        browser.get(Path("cells.html").absolute().as_uri())
        cells = browser.find_elements("tag name", "section")
        assert [NAME in each.text for each in cells] == [True] * 5 + [False] * 2
        assert all(each.find_elements("tag name", "table") for each in cells)
        pictures = [each.find_elements("tag name", "img") for each in cells]
        assert list(map(len, pictures)) == [2, 1, 1, 1, 0, 0, 1]
        assert all(image.get_property("naturalWidth") > 100 for each in pictures for image in each)
        assert browser.title == "quiet"
