import pickle
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from darknet_py import Box, Counter, DarknetError, Detection, Track, Tracker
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
    seconds = frames[-1]["counts"]["zones"][0]["seconds"]["1"]
    assert 0.7 < seconds < 1 and printed.splitlines() == [
        "Line 1: forward 1 red; backward 0",
        f"Zone 1: inside 1 red; entered 1 red; {seconds:.1f} s on average, {seconds:.1f} s at most",
    ]
    assert [each["counts"]["zones"][0]["inside"] for each in frames[::15]] == [{}, {"red": 1}]
    assert len(read_clip("out/clip.webm")[0]) == 16 and b"V_VP8" in Path("out/clip.webm").read_bytes()


def crossings(tops, line, turned=False):
    """Count a box of 80 pixels at these heights in a picture of 400, of which 30 must show."""
    order = slice(None, None, -1 if turned else 1)
    tracker = Tracker()
    counter = Counter([[(0, line)[order], (400, line)[order]][order]], size=400)
    for top in [None, *tops, *[None] * 6]:
        found = []
        if top is not None and (box := Box(100, top, 60, 80).clipped(400, 400)).height >= 30:
            found = [Detection(0, "car", 0.9, Box(*box[:2][order], *box[2:][order]))]
        (counts,) = counter.update(tracker.update(found))["lines"]
    return [counts[way].get("car", 0) for way in ("forward", "backward")]


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize("speed", [2, 9, 20])
@pytest.mark.parametrize("line", [0, 10, 25, 45, 70, 200, 330, 355, 375, 390, 400])
def test_a_line_counts_once_however_near_the_edge_it_is(line, speed, turned):
    down = list(range(-80, 401, speed))
    assert crossings(down, line, turned) == [1, 0]
    assert crossings(down[::-1], line, turned) == [0, 1]


def test_what_only_stays_near_the_edge_is_not_counted():
    flickering = [None if now % 50 > 10 else now % 3 for now in range(300)]
    assert crossings(flickering, 10) == [0, 0]
    assert crossings([*range(150, 0, -5), *range(0, 150, 5)], 10) == [0, 0]
    hidden = [None if 15 > top > -15 else top for top in range(150, -80, -3)]
    assert crossings(hidden, 45) == [0, 1]


def test_a_zone_gives_its_total_and_each_tracks_time():
    counter = Counter(zones=[(100, 0, 200, 400)], fps=10)
    for now in range(60):
        places = {1: 10 * now, 2: 150 if now < 11 or now > 48 else 300, 3: 300}
        shown = [
            Track(n, 0, "car", 0.9, Box(x - 5, 50, 20, 20)) for n, x in places.items() if now not in (13, 14)
        ]
        (zone,) = counter.update(shown)["zones"]
    assert (zone["inside"], zone["entered"], zone["seconds"]) == ({"car": 1}, {"car": 2}, {2: 2.0})
    assert counter.counts["zones"][0]["seconds"] == {1: 0.9, 2: 2.0}


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: Counter([(0, 0.5, 1, 0.5)]), "size"),
        (lambda: Counter((0, 5, 9, 5)), "two different points"),
        (lambda: Counter(None), "list"),
        (lambda: Counter(fps=0), "fps"),
        (lambda: Counter().update([seen(0)]), "Tracker"),
        (lambda: Counter().update([], "now"), "seconds"),
    ],
)
def test_a_counter_refuses_mistakes(use, message):
    with pytest.raises(DarknetError, match=message):
        use()


def test_a_folder_of_frames_is_tracked_in_its_natural_order(tmp_path, monkeypatch):
    monkeypatch.chdir(toy.write_project(tmp_path))
    Path("toy.cfg").write_text(toy.CFG.replace("anchors=16,16", "anchors=40,16"))
    Path("frames").mkdir()
    for index in range(16):
        Image.fromarray(frame(4 + index // 4)[..., ::-1]).save(f"frames/{index + 1}.png")
    words = "detect", "toy.cfg", "toy.weights", "frames", "--line", "32,64,32,0", "--fps", "8", "--json", "-"
    frames = json_lines(run(*words, "--out", "out").stdout)
    assert [Path(each["filename"]).stem for each in frames] == list(map(str, range(1, 17)))
    assert frames[-1]["seconds"] == 15 / 8 and frames[-1]["counts"]["lines"][0]["forward"] == {"red": 1}
    drawn, rate = read_clip("out/frames.mp4")
    assert (len(drawn), rate) == (16, 8)
    Path("frames/3.png").write_bytes(b"")
    Image.new("RGB", (8, 8)).save("frames/6.png")
    done = run(*words, status=1)
    assert len(json_lines(done.stdout)) == 14 and "left out 2 of its frames" in done.stderr
    assert "folders of frames" in run(*words[:3], "frames/1.png", "--track", status=2).stderr
