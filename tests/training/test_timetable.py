from pathlib import Path

import pytest

from darknet_py.dataset.samples import Sample
from darknet_py.formats.cfg import Assignment
from darknet_py.formats.data import DataFile
from darknet_py.layers.net_options import NetOptions
from darknet_py.training.backup import Backup
from darknet_py.training.timetable import darknet_interval, read_timetable, scoring_intervals


def timetable(max_batches, burn_in=0, save_every=None, map_images=None, **keys):
    net = NetOptions(width=32, height=32, channels=3, batch=64, max_batches=max_batches, burn_in=burn_in)
    data = DataFile(Path("a.data"), {key: Assignment(str(value), 1) for key, value in keys.items()})
    return read_timetable(net, data, save_every, map_images and darknet_interval(net, map_images))


def test_numbered_saves_thin_out_in_a_long_run():
    assert timetable(9999).checkpoints(1000, False) == ["1000", "last"]
    assert timetable(10000).checkpoints(1000, True) == ["last", "ema"]
    assert timetable(10000).checkpoints(10000, False) == ["10000", "last", "final"]
    assert timetable(10000).checkpoints(150, True) == []


def test_last_is_left_out_when_numbered_saves_are_as_frequent_unless_asked_for():
    assert timetable(500, saveweights=100).checkpoints(100, False) == ["100"]
    assert timetable(500, saveweights=100, save_every=200).checkpoints(200, False) == ["200", "last"]


@pytest.mark.parametrize(
    ("images", "burn_in", "expected"),
    [
        (400, 0, [100, 200, 300, 400, 450]),
        (12800, 0, [200, 400, 450]),
        (400, 250, [250, 350, 450]),
        (400, 999, [450]),
    ],
)
def test_when_the_map_is_worked_out(images, burn_in, expected):
    table = timetable(450, burn_in, map_images=images)
    assert [table.next_map(previous) for previous in [0, *expected[:-1]]] == expected


@pytest.mark.parametrize(
    ("iterations", "valid", "expected"), [(300, 20, 30), (30_000, 20, 500), (300, 200, 213), (20, 2, 10)]
)
def test_a_short_run_gets_a_curve_unless_scoring_would_take_over_a_tenth(iterations, valid, expected):
    net = NetOptions(width=320, height=320, channels=3, batch=8)
    samples = [Sample(Path("a.jpg"), (320, 256), None)] * valid
    assert scoring_intervals(net, 1000, samples, "cpu").in_a_run_of(iterations) == pytest.approx(
        expected, abs=1
    )


def test_the_base_name_ends_at_the_first_dot():
    assert Backup.for_cfg(Path("out"), Path("cfg/m.v1.cfg")).weights("last") == Path("out/m_last.weights")
