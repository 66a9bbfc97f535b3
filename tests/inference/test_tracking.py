import pickle
from pathlib import Path

import numpy as np
import pytest

from darknet_py import Box, DarknetError, Detection, Tracker
from darknet_py.inference.results import Result
from darknet_py.inference.tracking.scene import Scene, Tracking
from tests.cli.running import run
from tests.inference import toy
from tests.inference.video.clips import frame, json_lines, read_clip, write_clip


def seen(x, y=100, confidence=0.9, kind=0):
    return Detection(kind, "ab"[kind], confidence, Box(x, y, 30, 60))


def ids(frames, **options):
    tracker = Tracker(**options)
    return [[track.track_id for track in tracker.update(each)] for each in frames]


def test_two_that_pass_each_other_keep_their_ids_though_one_is_hidden():
    frames = [[seen(4 * n), *[seen(200 - 4 * n, 104)] * (abs(n - 25) > 6)] for n in range(50)]
    assert ids(frames) == [[1, 2] if abs(n - 25) > 6 else [1] for n in range(50)]


def test_a_weak_box_carries_a_track_on_but_starts_none():
    frames = [[seen(n, confidence=0.9 if n < 3 else 0.15), seen(300, confidence=0.15)] for n in range(50)]
    assert ids(frames) == [[1]] * 50


def test_a_flicker_is_no_track_and_a_long_absence_is_a_new_one():
    assert ids([[], [seen(0)], [], [], [seen(0)], []]) == [[]] * 6
    assert ids([[seen(0)], *[[]] * 6, *[[seen(0)]] * 3], patience=5)[-3:] == [[], [], [2]]


def test_fast_objects_dropped_frames_and_a_wavering_class():
    assert ids([[seen(35 * n)] for n in range(20)]) == [[1]] * 20
    tracker, times = Tracker(), [0, 1, 2, 3, 4, 12, 13, 20]
    tracks = [
        tracker.update([seen(10 * now, kind=int(now == 3))], now - then)
        for then, now in zip([-1, *times], times, strict=False)
    ]
    assert [(each.track_id, each.name) for (each,) in tracks] == [(1, "a")] * len(times)


def test_bad_input_is_refused_and_impossible_boxes_are_passed_over():
    with pytest.raises(DarknetError, match="detections"):
        Tracker().update([[1, 2, 3, 4]])
    assert ids([[seen(np.nan), Detection(0, "a", 0.9, Box(0, 0, 0, 0)), seen(5)]] * 3) == [[1]] * 3


def result_of(rows):
    """Rows of a class and a centre, in an image of 1000x1000."""
    rows = np.reshape(rows, (-1, 3))
    boxes = np.column_stack([rows[:, 1:], np.full((len(rows), 2), (30, 60))]).astype(np.float32) / 1000
    return Result(
        1000, 1000, boxes, np.ones(len(rows), np.float32), np.float32(0.8) * (rows[:, :1] == [0, 1])
    )


@pytest.mark.parametrize("seed", range(5))
def test_crossings_are_counted_exactly_through_jitter_occlusion_and_dropped_frames(seed):
    rng, time = np.random.default_rng(seed), np.arange(300)
    paths = [
        (0, 100, 100 + 3 * time),
        (1, 200, 900 - 2.5 * time),
        (0, 300, np.interp(time, [0, 80, 220, 300], [300, 500, 500, 700])),  # It stands on the line.
        (0, 400, np.interp(time, [0, 80, 220, 300], [300, 500, 500, 300])),  # And this one turns back there.
        (1, 500, np.interp(time, [0, 150, 300], [300, 650, 300])),
        (0, 900, 100 + 3 * time),  # It passes the line's end.
    ]
    zone = np.array([(0.6, 0), (1, 0), (1, 0.45), (0.6, 0.45)])
    scene = Scene(Tracking(0.25, [np.array([(500, 800), (500, 0)])], [zone]), ["car", "bus"], 25, 1)
    for now in time[rng.random(300) > 0.1]:
        hidden = {0: 125 < now < 142, 1: 100 < now < 115}
        rows = [
            (kind, x[now], y)
            for n, (kind, y, x) in enumerate(paths)
            if not hidden.get(n) and rng.random() > 0.05
        ]
        scene.add(now + 1, result_of(rows + rng.normal(0, 2.5, (len(rows), 3)) * (0, 1, 1) if rows else []))
    (line,) = scene.counts["lines"]
    assert (line["forward"], line["backward"]) == ({"car": 2, "bus": 1}, {"bus": 2})
    for now in range(301, 306):
        scene.add(now, result_of([(kind, x[-1], y) for kind, y, x in paths]))
    assert scene.counts["zones"][0]["inside"] == {"car": 2}


def test_nothing_is_kept_of_objects_that_have_gone():
    scene, sizes = Scene(Tracking(0.25, [np.array([(0, 0), (0, 1000)])]), ["a", "b"], 10, 1), []
    for now in range(1, 1501):
        scene.overlay(
            scene.add(now, result_of([(0, 100 + 80 * (now // 5 % 10), 100 + 150 * (now // 50 % 5))]))
        )
        sizes += [len(pickle.dumps(scene))] * (now % 500 == 0)
    assert sizes[2] < 1.05 * sizes[0]


def test_detect_tracks_counts_and_draws(tmp_path, monkeypatch):
    monkeypatch.chdir(toy.write_project(tmp_path))
    Path("toy.cfg").write_text(toy.CFG.replace("anchors=16,16", "anchors=40,16"))
    monkeypatch.setattr("tests.inference.video.clips.frame", lambda index: frame(4 + index // 4))
    flags = "--line", "32,64,32,0", "--zone", "0.5,0,1,1", "--json", "out.jsonl", "--out", "out", "--webm"
    printed = run("detect", "toy.cfg", "toy.weights", write_clip("clip.mp4", 16, rate=8), *flags).stdout
    frames = json_lines(Path("out.jsonl").read_text())
    assert [[found["track_id"] for found in each["objects"]] for each in frames] == [[1]] * 16
    assert [frames[-1][key] for key in ("seconds", "width", "height")] == [15 / 8, 64, 64]
    assert printed.splitlines() == ["Line 1: forward 1 red; backward 0", "Zone 1: inside 1 red"]
    assert [each["counts"]["zones"][0]["inside"] for each in frames[::15]] == [{}, {"red": 1}]
    assert len(read_clip("out/clip.webm")[0]) == 16 and b"V_VP8" in Path("out/clip.webm").read_bytes()
