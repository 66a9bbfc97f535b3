import os

import pytest

from darknet_py import DarknetError
from darknet_py.system import threads


@pytest.fixture
def cgroup(tmp_path, monkeypatch):
    monkeypatch.setattr(threads, "_CGROUP", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    (tmp_path / "cpu").mkdir()
    return tmp_path


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000\n"}, 8),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "10000 100000\n"}, 1),
        ({"cpu.max": "6400000 100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 2),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8),
    ],
)
def test_affinity_and_quota_both_limit_the_cores(cgroup, files, cores):
    for name, text in files.items():
        (cgroup / name).write_text(text)
    assert threads.thread_count() == cores


def test_a_chosen_number_wins_until_it_is_taken_back(cgroup):
    threads.set_threads(3)
    chosen = threads.thread_count()
    threads.set_threads(None)
    assert (chosen, threads.thread_count()) == (3, 8)


@pytest.mark.parametrize("count", [0, -1, 10**6])
def test_an_impossible_number_is_refused(count):
    with pytest.raises(DarknetError, match="from 1 to 1024"):
        threads.set_threads(count)
