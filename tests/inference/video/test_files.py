import json
import os
import struct
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import cv2
import numpy as np
import pytest

from darknet_py import DarknetError, detect
from darknet_py.inference.drawing import class_colour
from darknet_py.inference.video import playing, window
from darknet_py.inference.video.writing import VideoWriter
from darknet_py.system.atomic import growing_file, new_partial
from tests.cli.running import run
from tests.inference.video.clips import cell, frame, json_lines, read_clip, write_clip

DETECT = "detect", "toy.cfg", "toy.weights"
DEMO = "detector", "demo", "toy.data", "toy.cfg", "toy.weights"


def has_a_box(bgr):
    return (np.abs(bgr[..., ::-1].astype(int) - class_colour(0)).max(axis=2) < 60).any()


@pytest.mark.parametrize("name", ["a.mp4", "b.AVI", "c.mkv", "d.mov", "é 100%d.mp4"])
def test_every_frame_is_in_the_json_and_the_drawn_video_in_order(name):
    result = run(*DETECT, write_clip(name, rate=29.97), "--json", "out.json", "--out", "out")
    records = json_lines(Path("out.json").read_text())
    assert [(each["frame_id"], each["filename"], cell(each)) for each in records] == [
        (index + 1, name, index % 16) for index in range(21)
    ]
    frames, rate = read_clip(f"out/{name}")
    assert (len(frames), frames[0].shape, rate) == (21, (64, 64, 3), pytest.approx(29.97, abs=0.01))
    assert all(map(has_a_box, frames))
    assert f"{name}: 21 frames" in result.stderr
    assert [path.name for path in Path("out").iterdir()] == [name]


@pytest.mark.parametrize("flags", [[], ["--letterbox", "--size", "96x64"], ["--tile", "--size", "32"]])
def test_a_frame_gives_what_it_gives_as_an_image(flags):
    cv2.imwrite("a.png", read_clip(write_clip("a.mp4", frames=1, first=6))[0][0])
    image, video = json_lines(run(*DETECT, "a.png", "a.mp4", "--json", "-", *flags).stdout)
    assert image["objects"] and image["objects"] == video["objects"]


def test_a_phones_video_is_turned_as_its_header_says():
    cv2.imwrite("a.png", np.rot90(read_clip(write_clip("a.mp4", frames=1, first=6))[0][0], -1))
    stored, level = Path("a.mp4").read_bytes(), struct.pack(">5i", 1 << 16, 0, 0, 0, 1 << 16)
    header = stored.rindex(b"tkhd")  # The track's, which has the matrix.
    turned = stored[header:].replace(level, struct.pack(">5i", 0, 1 << 16, 0, -1 << 16, 0), 1)
    Path("turned.mp4").write_bytes(stored[:header] + turned)
    image, video, sideways = json_lines(run(*DETECT, "a.png", "turned.mp4", "a.mp4", "--json", "-").stdout)
    assert image["objects"] == video["objects"] != sideways["objects"]


def test_with_json_alone_nothing_is_drawn_and_with_nothing_the_video_is():
    assert len(json_lines(run(*DETECT, write_clip("a.avi"), "--json", "-").stdout)) == 21
    assert not list(Path().glob("predictions*"))
    assert "a.avi, frame 21: 1 object\nred: " in run(*DETECT, "a.avi", "--ext-output").stdout
    assert len(read_clip("predictions.mp4")[0]) == 21


@pytest.mark.parametrize("suffix", [".mp4", ".avi", ".mkv"])
@pytest.mark.parametrize(("size", "rate"), [((65, 49), 29.97), ((64, 48), 119.881)])
def test_odd_sizes_and_rates_are_kept(suffix, size, rate, capfd):
    writer = VideoWriter(Path(f"odd{suffix}"), rate)
    for each in size, size, (32, 32):
        writer.write(frame(5, each))
    writer.close()
    assert capfd.readouterr() == ("", "")
    frames, written_rate = read_clip(writer.path)
    assert [each.shape[1::-1] for each in frames] == [size] * 3
    assert written_rate == pytest.approx(
        rate, rel=0.05 if suffix == ".mkv" else 0.001
    )  # It has milliseconds.
    assert np.abs(frames[1].astype(int) - frame(5, size)).mean() < 4


@contextmanager
def disk_with_room_for(size):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("suffix", [".mp4", ".avi", ".mkv"])
def test_a_full_disk_is_an_error(suffix):
    writer, noise = VideoWriter(Path(f"a{suffix}"), 25), np.random.default_rng(0)
    with disk_with_room_for(40_000), pytest.raises(DarknetError, match="disk full"), closing(writer):
        for _ in range(100):
            writer.write(noise.integers(0, 256, (64, 64, 3), np.uint8))
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize("suffix", [".mp4", ".avi", ".mkv"])
@pytest.mark.parametrize("earlier", [True, False])
def test_video_cut_by_a_full_disk_can_be_drawn_again(suffix, earlier):
    words, drawn = (*DETECT, write_clip(f"v{suffix}", 100), "--out", "drawn"), Path(f"drawn/v{suffix}")
    run(*words)
    whole = drawn.read_bytes()
    if not earlier:
        drawn.unlink()
    for room in len(whole) * 3 // 4, len(whole) - 5:
        with disk_with_room_for(room):
            run(*words, status=1)
        assert not earlier or drawn.read_bytes() == whole
    run(*words)
    assert len(read_clip(drawn)[0]) == 100 and list(drawn.parent.iterdir()) == [drawn]


@pytest.mark.parametrize(("error", "frames"), [(RuntimeError, 21), (KeyboardInterrupt, 5)])
def test_only_ctrl_c_replaces_earlier_results_with_shorter_ones(error, frames):
    def fail(found):
        if found.frame_id == 5:
            raise error

    arguments = {"model": "toy.cfg", "weights": "toy.weights", "out": "out", "json": "out.jsonl"}
    detect(sources=write_clip("a.avi"), **arguments)
    with pytest.raises(error):
        detect(sources="a.avi", callbacks=[fail], **arguments)
    assert len(json_lines(Path("out.jsonl").read_text())) == frames
    assert len(read_clip("out/a.avi")[0]) == frames - (error is KeyboardInterrupt)
    assert not list(Path().rglob(".*partial*"))


def test_what_a_kill_left_of_a_video_is_removed_and_another_videos_is_not():
    Path("out").mkdir()
    names = [f"{'x' * 40}{end}.avi" for end in "ab"]
    left = [new_partial(Path("out", name), ".avi") for name in names]
    for path in left:
        path.write_bytes(b"RIFF")
    run(*DETECT, write_clip(names[0]), "--out", "out")
    assert [path.exists() for path in left] == [False, True]


def test_detect_from_python_tracks_counts_and_stops():
    seen = []
    summary = detect(
        "toy.cfg", write_clip("a.avi"), "toy.weights", zones=[(0, 0, 1, 1)], callbacks=[seen.append]
    )
    assert [each.frame_id for each in seen] == list(range(1, 22)) and seen[0].tracks[0].track_id == 1
    zones = [each.counts["zones"][0] for each in seen]
    times = {number: seconds for zone in zones for number, seconds in zone["seconds"].items()}
    assert len(times) == zones[-1]["entered"]["red"] > 1
    assert summary.counts == {"a.avi": {"lines": [], "zones": [zones[-1] | {"seconds": times}]}}
    assert not list(Path().glob("predictions*"))
    summary = detect(
        "toy.cfg",
        ["images", "a.avi"],
        "toy.weights",
        out="o",
        callbacks=[seen.append],
        stop=lambda: len(seen) > 22,
    )
    assert repr(summary) == "<DetectSummary: 3 objects in 2 frames; 2 drawings, 0 label files>"
    assert [each.name for each in seen[-1].detections] == ["green"]
    for keywords in (
        {"lines": [(1, 2, 3)]},
        {"zones": (0, 0, 5, 5)},
        {"every": 0},
        {"append": True},
        {"json": 3},
    ):
        with pytest.raises(DarknetError):
            detect("toy.cfg", "a.avi", "toy.weights", **keywords)


def test_a_full_disk_leaves_whole_lines():
    with disk_with_room_for(25), pytest.raises(DarknetError), growing_file(Path("a.json")) as append:
        for _ in range(3):
            append("[1, 2, 3]\n")
    assert Path("a.json").read_text() == "[1, 2, 3]\n" * 2


def test_images_and_videos_share_the_lines_but_never_a_drawing():
    for folder, first in ("x", 3), ("y", 7):
        Path(folder).mkdir()
        write_clip(f"{folder}/a.mp4", frames=2, first=first)
    write_clip("images/left-out.mp4")
    result = run(*DETECT, "x", "images/b.png", "y/a.mp4", "--json", "-", "--out", "out")
    assert [
        (Path(each["filename"]).parts[0], each["frame_id"], cell(each)) for each in json_lines(result.stdout)
    ] == [
        ("x", 1, 3),
        ("x", 2, 4),
        ("images", 2, 5),
        ("y", 1, 7),
        ("y", 2, 8),
    ]
    assert sorted(path.name for path in Path("out").iterdir()) == ["a-2.mp4", "a.mp4", "b.png"]
    result = run(*DETECT, "images", "--json", "-")
    assert len(json.loads(result.stdout)) == 3
    assert "left-out.mp4" in result.stderr


@pytest.mark.parametrize(
    ("name", "codec", "filler"),
    [
        ("a.avi", "MJPG", b""),
        ("a.avi", "MJPG", b"\0"),
        ("a.mkv", "mp4v", b""),
        ("a.ts", "mpg2", b""),
        ("a.flv", "FLV1", b""),
        ("a.wmv", "WMV2", b""),
    ],
)
def test_a_cut_video_fails_but_keeps_its_frames_and_the_next_videos(name, codec, filler, capfd):
    whole = write_clip(name, frames=100, rate=25, codec=codec).read_bytes()
    assert len(json_lines(run(*DETECT, name, "--json", "-").stdout)) == 100
    kept = len(whole) * 7 // 10 | 1
    Path(name).write_bytes(whole[:kept] + filler * (len(whole) - kept))
    write_clip("next.mp4", frames=3)
    capfd.readouterr()
    result = run(*DETECT, name, "next.mp4", "--json", "-", "--out", "out", status=1)
    assert capfd.readouterr() == ("", "")
    *records, _, _, last = json_lines(result.stdout)
    assert 30 < len(records) < 100 and last["filename"] == "next.mp4"
    assert [cell(each) for each in records[:-3]] == [index % 16 for index in range(len(records) - 3)]
    assert f"{name}: this video is cut short after frame {len(records)}." in result.stderr
    assert len(read_clip(next(Path("out").glob("a.*")))[0]) == len(records)


def test_frames_after_a_damaged_one_are_still_done():
    data = write_clip("a.avi", codec="MJPG").read_bytes()
    start = [at for at in range(len(data)) if data.startswith(b"\xff\xd8\xff", at)][10]
    end = data.index(b"\xff\xd9", start)
    Path("a.avi").write_bytes(data[:start] + bytes(end - start) + data[end:])
    result = run(*DETECT, "a.avi", "--json", "-", status=1)
    assert [cell(each) for each in json_lines(result.stdout)] == [n % 16 for n in range(21) if n != 10]
    assert "damaged after frame 10" in result.stderr


def test_a_wrong_guess_at_the_count_of_frames_is_no_cut():
    data = write_clip("a.mkv").read_bytes()
    at = data.index(b"\x44\x89\x88") + 3  # The duration, as when the sound goes on for longer.
    Path("a.mkv").write_bytes(data[:at] + struct.pack(">d", 9000) + data[at + 8 :])
    assert cv2.VideoCapture("a.mkv").get(cv2.CAP_PROP_FRAME_COUNT) > 100
    result = run(*DETECT, "a.mkv", "--json", "-")
    assert len(json_lines(result.stdout)) == 21
    assert "Warning" not in result.stderr


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: b"", "is empty"),
        (lambda data: b"<html>Not found</html>", "not a video"),
        (lambda data: data[: len(data) // 2], "cut short, and no frame can be read"),
    ],
)
def test_an_unreadable_video_leaves_earlier_results_alone(change, message, capfd):
    run(*DETECT, write_clip("a.mp4"), "--json", "out.json", "--out", "out")
    Path("a.mp4").write_bytes(change(Path("a.mp4").read_bytes()))
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    assert message in run(*DETECT, "a.mp4", "--json", "out.json", "--out", "out", status=1).stderr
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before
    assert capfd.readouterr() == ("", "")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux allows these names")
def test_names_that_opencv_would_misread():
    assert len(json_lines(run(*DETECT, write_clip("10:30.mp4"), "--json", "-").stdout)) == 21
    latin = Path("10:30.mp4").rename(os.fsdecode(b"caf\xe9.mp4"))
    assert "valid UTF-8" in run(*DETECT, latin, status=1).stderr


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ([*DETECT, "a.mp4", "--out", "."], 1, "input would be overwritten"),
        ([*DETECT, "a.mp4", "--json", "a.mp4"], 1, "is not replaced"),
        ([*DETECT, "a.mp4", "--out", "images", "--json", "images/a.mp4"], 1, "another result"),
        ([*DETECT, "a.mp4", "--out", "b.mp4"], 2, "takes a folder"),
        ([*DETECT, "a.mp4", "--line", "1,1,1,1"], 2, "two different points"),
        ([*DETECT, "gone.mp4"], 1, "no such file"),
        ([*DEMO, "gone.mp4"], 1, "no such file"),
        ([*DEMO, "images"], 1, "this is a folder"),
        ([*DEMO, "a.mp4", "-out_filename", "a.mp4"], 1, "one of the inputs"),
        ([*DEMO, "a.mp4", "-out_filename", "b.gif"], 1, "must end in"),
        ([*DEMO, "a.mp4", "-json_port", "8070"], 1, "not supported"),
    ],
)
def test_refusals(words, status, message):
    before = write_clip("a.mp4").read_bytes()
    assert message in run(*words, status=status).stderr
    assert Path("a.mp4").read_bytes() == before


def test_demo_writes_darknets_lines_json_and_video():
    flags = "-ext_output", "-dont_show", "-out_filename", "res.avi", "-json_file_output", "res.json"
    result = run(*DEMO, write_clip("a.mp4"), *flags)
    box = "red: 100% \t(left_x:    0   top_y:    0   width:   16   height:   16)"
    assert result.stdout.startswith(f"Objects:\n\n{box}\n\nFPS:0.0 \t AVG_FPS:0.0\nObjects:")
    records = json.loads(Path("res.json").read_text())
    assert [(each["frame_id"], cell(each)) for each in records] == [(n + 1, n % 16) for n in range(21)]
    assert set(records[0]) == {"frame_id", "objects"}
    assert sum(map(has_a_box, read_clip("res.avi")[0])) == 21


def test_demo_skips_frames_and_saves_them_undrawn():
    run(*DEMO, write_clip("a.mp4"), "-s", 9, "-prefix", "new/f", "-dontdraw_bbox", "-out_filename", "b.mp4")
    saved = sorted(Path("new").iterdir())
    assert [path.name for path in saved] == ["f_00000001.jpg", "f_00000011.jpg", "f_00000021.jpg"]
    assert np.abs(cv2.imread(str(saved[1])).astype(int) - frame(10)).mean() < 3
    assert read_clip("b.mp4")[1] == 1.25


def test_demo_benchmark_repeats_the_first_frame_until_the_time_limit(monkeypatch):
    monkeypatch.setattr(playing.Meter, "seconds", property(lambda meter: meter.frames / 30))
    result = run(*DEMO, write_clip("a.mp4"), "-benchmark", "-time_limit_sec", 1, "-json_file_output", "-")
    cells = [cell(each) for each in json.loads(result.stdout)]
    assert 30 < len(cells) < 45 and set(cells) == {0}


def test_the_window_shows_drawn_frames_until_escape(monkeypatch):
    shown, closed = [], []
    monkeypatch.setattr(playing, "can_show", lambda: True)
    for name in "namedWindow", "resizeWindow", "setWindowTitle":
        monkeypatch.setattr(cv2, name, lambda *_: None)
    monkeypatch.setattr(cv2, "imshow", lambda title, pixels: shown.append(pixels))
    monkeypatch.setattr(cv2, "getWindowProperty", lambda *_: -1.0)
    monkeypatch.setattr(cv2, "waitKey", lambda _: 27 if len(shown) > 2 else -1)
    monkeypatch.setattr(cv2, "destroyAllWindows", lambda: closed.append(True))
    write_clip("a.mp4", frames=100)
    run(*DETECT, "a.mp4", "--dont-show")
    run(*DETECT, "a.mp4", "--json", "out.json")
    assert not shown
    run(*DETECT, "a.mp4")
    assert closed and len(shown) > 2 and all(map(has_a_box, shown))
    assert 2 < len(read_clip("predictions.mp4")[0]) < 100


@pytest.mark.parametrize(
    ("display", "trial", "expected"), [("", "", False), (":0", "exit(1)", False), (":0", "", True)]
)
def test_a_window_needs_a_display_that_answers(display, trial, expected, monkeypatch):
    monkeypatch.setattr(cv2, "getBuildInformation", lambda: "  GUI:   QT5\n")
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(window, "_TRIAL", trial)
    monkeypatch.setenv("DISPLAY", display)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    assert window.can_show() == expected
