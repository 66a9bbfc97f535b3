"""Any state file gives a DarknetError or a run. DARKNET_PY_EXAMPLES sets how many are tried."""

import json
import os
import struct
import tracemalloc
import zlib
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from darknet_py import DarknetError
from darknet_py.formats.state import read_state
from tests.training.pets import Killed, Pets

pytestmark = pytest.mark.usefixtures("no_chart")
seeded = settings(
    max_examples=int(os.environ.get("DARKNET_PY_EXAMPLES", 30)),
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
WORDS = [
    "last",
    "ema",
    "best",
    "final",
    "../out",
    "\ud800",
    "\0",
    "<f8",
    "|O",
    "seed",
    "iterations",
    "thresh",
    "map",
]
NUMBERS = [-1, 0, 1, 3, 24, 2**31 - 1, 2**32, 2**63 - 1, 10**400, 0.5, 1e308, float("nan")]
VALUES = st.sampled_from(NUMBERS) | st.recursive(
    st.none() | st.booleans() | st.sampled_from(NUMBERS + WORDS),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=2),
    max_leaves=3,
)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    pets = Pets(tmp_path_factory.mktemp("states") / "pets")
    pets.write_cfg(ema_alpha=0.5, adam=1)
    pets.train_until(5, map=True, save_every=4, seed=1)
    return pets, (pets.backup / "pets.state").read_bytes()


def split(state):
    length = struct.unpack_from("<Q", state, len(state) - 12)[0]
    return state[: -12 - length], json.loads(state[-12 - length : -12])


def sealed(body):
    """With a checksum that is right, so that what lies behind that check is tried too."""
    return body + struct.pack("<I", zlib.crc32(body))


def assembled(arrays, content):
    text = json.dumps(content).encode()
    return sealed(arrays + text + struct.pack("<Q", len(text)))


def resume(pets, state):
    """Whether the run went on, rather than refusing the state."""
    ran = []

    def cut_short(event):
        if event.kind == "stepped":
            ran.append(event.iteration)
            raise Killed

    for path in pets.backup.iterdir():
        path.unlink()
    (pets.backup / "pets.state").write_bytes(state)
    tracemalloc.start()
    try:
        with suppress(DarknetError, Killed):
            pets.train(resume=True, callbacks=[cut_short])
        assert tracemalloc.get_traced_memory()[1] < 2**27
    finally:
        tracemalloc.stop()
    assert all(path.name.startswith(("pets", ".darknet-py")) for path in pets.backup.iterdir())
    return bool(ran)


def spliced(data, content):
    near_an_end = st.integers(0, 200) | st.integers(len(content) - 3000, len(content))
    start = data.draw(near_an_end | st.integers(0, len(content)))
    new = data.draw(st.binary(max_size=8) | st.sampled_from([b"\xff" * 8, b"\x7f" * 8, b"[" * 5000]))
    return content[:start] + new + content[start + data.draw(st.sampled_from([len(new), 0, 5, 10**6])) :]


@seeded
@given(data=st.data())
def test_any_change_to_the_bytes_is_refused(saved, tmp_path, data):
    (tmp_path / "pets.state").write_bytes(saved[1])
    assert read_state(tmp_path / "pets.state").facts["seen"] > 0
    if (changed := spliced(data, saved[1])) != saved[1]:
        (tmp_path / "pets.state").write_bytes(changed)
        with pytest.raises(DarknetError):
            read_state(tmp_path / "pets.state")


def with_changed_bytes(data, state):
    return sealed(spliced(data, state[:-4]))


def with_changed_facts(data, state):
    arrays, content = split(state)
    for _ in range(data.draw(st.integers(1, 2))):
        holder, key = content, data.draw(st.sampled_from(["facts", "facts", "facts", "arrays"]))
        while isinstance(inner := holder[key], dict | list) and inner and data.draw(st.integers(0, 4)):
            holder = inner
            key = data.draw(st.sampled_from(list(inner) if isinstance(inner, dict) else range(len(inner))))
        holder[key] = data.draw(VALUES)
    return assembled(arrays, content)


@pytest.mark.parametrize("change", [with_changed_bytes, with_changed_facts])
def test_a_change_with_a_right_checksum_runs_or_is_refused(saved, change):
    (pets, state), outcomes = saved, set()
    assert resume(pets, assembled(*split(state))), "the state that is changed must itself resume"

    @settings(seeded, max_examples=3 * seeded.max_examples)
    @given(data=st.data())
    def attempt(data):
        outcomes.add(resume(pets, change(data, state)))

    attempt()
    assert outcomes == {True, False}


@pytest.mark.parametrize("flags", [{"map": []}, {"map": None}, {"seed": -1}, {"thresh": 2.0}])
def test_flags_that_no_run_could_have_had_are_refused(saved, flags):
    pets, (arrays, content) = saved[0], split(saved[1])
    content["facts"]["flags"] = flags
    (pets.backup / "pets.state").write_bytes(assembled(arrays, content))
    with pytest.raises(DarknetError, match=f"damaged: its {next(iter(flags))}"):
        pets.train(resume=True)
