"""However a cfg or a weights file is damaged, it gives a result or a ``DarknetError``, in little memory."""

import tracemalloc
from collections import Counter
from contextlib import contextmanager
from dataclasses import fields

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from darknet_py import DarknetError
from darknet_py.layers.architecture import Architecture
from darknet_py.layers.epilogue import ACTIVATIONS
from darknet_py.layers.net_options import NetOptions
from darknet_py.layers.registry import LAYERS
from darknet_py.runtime.model import Model
from darknet_py.runtime.solver import Solver
from tests.networks import GOLDEN, random_batch

CASES = st.sampled_from(
    sorted(path for path in GOLDEN.iterdir() if path.is_dir() and "net_" not in path.name)
)
KEYS = {
    f"[{name}]": sorted(
        {*(each.name.rstrip("_") for each in fields(kind)), *(key for key, *_ in kind.refused)}
    )
    for name, kind in {**LAYERS, "net": NetOptions}.items()
}
WORDS = "steps sgdr poly sigmoid exp ciou left_top per_channel softmax normalize_channels"
EXTREMES = "0.5 -0.5 1e-45 3e38 -3e38 1e39 1e999 nan inf 4096 4097 1048576 2147483647 -2147483648 4294967296"
NUMBERS = st.integers(-4, 9).map(str) | st.sampled_from(EXTREMES.split())
VALUES = st.one_of(
    st.integers(0, 4).map(str),
    NUMBERS,
    st.lists(NUMBERS, min_size=2, max_size=4).map(",".join),
    st.sampled_from([*WORDS.split(), *ACTIVATIONS]),
    st.text(max_size=4),
)


@st.composite
def damaged(draw, data):
    start = draw(st.integers(0, 24) | st.integers(0, len(data)))
    end = draw(st.sampled_from([start, start + 1, start + 4, len(data)]))
    return data[:start] + draw(st.binary(max_size=4) | st.binary(min_size=4, max_size=4)) + data[end:]


@st.composite
def mutated_cfgs(draw):
    lines = [line for line in (draw(CASES) / "net.cfg").read_text().lower().splitlines() if line]
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(lines) - 1))
        match draw(st.sampled_from(["set", "set", "set", "set", "delete", "rename", "insert"])):
            case "set":  # The first of two equal keys wins, so this also replaces values.
                at = draw(st.sampled_from([i for i, line in enumerate(lines) if line in KEYS]))
                lines.insert(at + 1, f"{draw(st.sampled_from(KEYS[lines[at]]))}={draw(VALUES)}")
            case "delete":
                del lines[at]
            case "rename":
                lines[at] = draw(st.sampled_from(sorted(KEYS)))
            case "insert":
                lines.insert(at, draw(st.sampled_from(sorted(KEYS))))
    data = "\n".join(lines).encode()
    return draw(damaged(data)) if draw(st.integers(0, 7)) == 7 else data


@contextmanager
def little_memory():
    tracemalloc.start()
    try:
        yield
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 2**27


def is_small(architecture):
    """A large network is not a fault, but is not worth running."""
    sizes = [node.shape.size * max(getattr(node.layer, "side", 1) ** 2, 1) for node in architecture.nodes]
    work = sum(sizes) + architecture.input_shape.size + architecture.weights_bytes + 1e7 * architecture.bflops
    reach = max(getattr(node.layer, "dilation", 1) for node in architecture.nodes)
    return work * architecture.net.batch < 1e6 and reach < 100 and architecture.net.batch < 10


def exercise(model):
    (images, truth), nodes = random_batch(model), model.architecture.nodes
    outputs = model.outputs(images, range(len(nodes)))
    assert [y.shape[1:] for y in outputs] == [node.shape[1:] for node in nodes]
    for found in model.candidates(images, 0.25):
        assert len(found.boxes) == len(found.scores)
    assert isinstance(Solver(model).step(images, truth).loss, float)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("mutated")


def outcomes_of(strategy, attempt):
    """How often each result came, with "refused" for a ``DarknetError``."""
    outcomes = Counter()

    @given(strategy)
    def run(example):
        try:
            outcomes[attempt(example)] += 1
        except DarknetError:
            outcomes["refused"] += 1

    run()
    return outcomes


def test_cfg(folder):
    def attempt(data):
        (folder / "net.cfg").write_bytes(data)
        with little_memory():
            architecture = Architecture.load(folder / "net.cfg")
            model = Model(architecture, "reference")
        if not is_small(architecture):
            return "too large"
        exercise(model)
        return "ran"

    outcomes = outcomes_of(mutated_cfgs(), attempt)
    assert min(outcomes["ran"], outcomes["refused"]) >= 5


@pytest.mark.filterwarnings("ignore:overflow")  # The reference holds values that float32 cannot.
def test_weights(folder):
    def attempt(example):
        (case, content), partial = example
        (folder / "net.weights").write_bytes(content)
        model = Model(Architecture.load(case / "net.cfg"), "reference")
        with little_memory():
            loaded = model.load(folder / "net.weights", partial)
        model.save(folder / "saved.weights", layers=loaded)
        saved = np.fromfile(folder / "saved.weights", np.uint8, offset=20)
        assert len(content) - len(saved) in (16, 20)
        exercise(model)
        model.save(folder / "saved.weights")
        return "ran"

    files = CASES.flatmap(
        lambda case: st.tuples(st.just(case), damaged((case / "init.weights").read_bytes()))
    )
    outcomes = outcomes_of(st.tuples(files, st.booleans()), attempt)
    assert min(outcomes["ran"], outcomes["refused"]) >= 5
