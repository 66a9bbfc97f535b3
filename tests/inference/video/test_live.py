import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from itertools import count, islice
from pathlib import Path

import cv2
import pytest

from darknet_py.inference.feeds import as_input
from darknet_py.inference.video import playing, reading
from darknet_py.inference.video.reading import Video
from tests.cli.running import run
from tests.inference.video.clips import cell, frame, json_lines, read_clip, send_mjpeg, serving, write_clip

DETECT = "detect", "toy.cfg", "toy.weights"


def endless(handler, number):
    send_mjpeg(handler, map(frame, count()))


@pytest.mark.parametrize(
    ("address", "shown", "stem"),
    [
        ("rtsp://me:secret@cam:554/live", "rtsp://cam:554/...", "stream"),
        ("rtsp://me:se@cret@[::1]:554", "rtsp://[::1]:554", "stream"),
        ("rtsp://admin:ab/c?d=e@cam/s", "rtsp://...", "stream"),
        ("RTSP://me:se@c/r?e#t@cam/live", "rtsp://...", "stream"),
        ("rtsp://admin:123/secret@cam/s", "rtsp://...", "stream"),
        ("rtsp://admin:secret", "rtsp://...", "stream"),
        ("http://cam/video.cgi?user=me&pwd=secret", "http://cam/...", "stream"),
        ("http://cam/video.cgi?u=me&p=se@cret", "http://...", "stream"),
        ("rtmp://host/live/secret.flv", "rtmp://host/...", "stream"),
        ("1", "camera 1", "camera-1"),
        ("/dev/video2", "camera /dev/video2", "camera-2"),
    ],
)
def test_names_have_no_password(address, shown, stem):
    feed = as_input(address)
    assert (str(feed), feed.stem) == (shown, stem)
    assert str(feed.address).lower() == address.lower()
    assert "cret" not in repr(feed)


def test_a_folder_named_by_a_number_is_no_camera():
    Path("images").rename("0")
    assert as_input("0") == Path("0")


def test_a_slow_reader_gets_the_newest_frames_and_the_rest_are_counted():
    with serving(endless) as host:
        video, numbers = Video(as_input(f"http://{host}/"), lambda pixels, _: pixels.copy()), []
        with closing(video.frames(lambda: False)) as frames:
            for number, pixels in islice(frames, 3):
                numbers.append(number)
                assert abs(pixels.astype(int) - frame(number - 1)).mean() < 3
                dropped, deadline = video.dropped, time.monotonic() + 30
                while video.dropped < dropped + 5 and time.monotonic() < deadline:
                    time.sleep(0.01)
    assert numbers[1] - numbers[0] > 4 and numbers[2] - numbers[1] > 4
    assert video.dropped >= numbers[2] - 3 + 5


def test_a_lost_stream_is_tried_again_ever_more_slowly(monkeypatch, caplog):
    monkeypatch.setattr(reading, "_FIRST_PAUSE", 0.02)
    times = []

    def answer(handler, number):
        times.append(time.monotonic())
        if number == 1:
            send_mjpeg(handler, [frame(0)] * 5)
        elif number < 5:
            handler.send_error(503)
        else:
            send_mjpeg(handler, (frame(1, (32, 32)) for _ in count()))

    with serving(answer) as host:
        video = Video(as_input(f"http://{host}/"), lambda pixels, _: pixels.copy())
        deadline = time.monotonic() + 30
        with closing(video.frames(lambda: time.monotonic() > deadline)) as frames:
            assert next(number for number, pixels in frames if pixels.shape == (32, 32, 3)) > 5
    assert len(times) == 5 and times[4] - times[3] >= 0.15
    assert caplog.text.count("Reconnecting") == 1


def test_a_stream_that_refuses_fails_at_once_and_hides_its_password(capfd):
    with serving(lambda handler, number: handler.send_error(403)) as host:
        address = f"http://me:secret@{host}/cam"
        assert f"http://{host}/...: no video comes" in run(*DETECT, address, status=1).stderr
        for words, status in (
            ([*DETECT, address], 1),
            ([*DETECT, "images", address], 2),
            (["detect", address], 1),
            (["detector", "demo", "toy.data", "toy.cfg", address], 1),
            (["detector", "demo", "toy.data", address], 2),
        ):
            assert "secret" not in run(*words, status=status).output
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("share", [1, 0.6])
def test_a_file_on_a_server_loses_no_frame_and_ends(share):
    data = write_clip("a.mkv", frames=100, codec="MJPG").read_bytes()

    def answer(handler, number):
        handler.send_response(200)
        handler.send_header("Content-Length", str(len(data)))
        handler.end_headers()
        handler.wfile.write(data[: int(share * len(data))])

    with serving(answer) as host:
        result = run(*DETECT, f"http://{host}/a.mkv", "--json", "-", status=int(share < 1))
    cells = [cell(each) for each in json_lines(result.stdout)]
    assert cells[:50] == [index % 16 for index in range(50)]
    assert (
        len(cells) == 100 if share == 1 else f"ended after frame {len(cells)} of about 100" in result.stderr
    )


def test_a_camera_is_opened_by_its_number(monkeypatch):
    clip, asked, real = write_clip("a.avi"), [], cv2.VideoCapture
    monkeypatch.setattr(cv2, "VideoCapture", lambda device, api: asked.append(device) or real(str(clip)))
    monkeypatch.setattr(playing.Meter, "seconds", property(lambda meter: 2 * meter.frames))
    demo = "detector", "demo", "toy.data", "toy.cfg", "toy.weights", "-time_limit_sec", 1
    result = run(*demo, "-c", 3)
    assert "red: " in result.stdout and "camera 3: 1 frame" in result.stderr
    monkeypatch.setattr(cv2, "VideoCapture", lambda device, api: asked.append(device) or real())
    assert "camera 0: no video comes" in run(*demo, status=1).stderr
    assert (asked[0], asked[-1]) == (3, 0)


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
@pytest.mark.parametrize(("number", "live"), [(signal.SIGINT, True), (signal.SIGTERM, False)])
def test_a_signal_leaves_a_playable_video_and_whole_lines(number, live):
    with serving(endless) as host:
        source = f"http://me:secret@{host}/" if live else write_clip("stream.avi", 5000, codec="MJPG")
        command = [
            sys.executable,
            "-m",
            "darknet_py",
            *DETECT,
            source,
            "--json",
            "-",
            "--out",
            "out",
            "--dont-show",
        ]
        with subprocess.Popen(
            command,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job ignores it.
        ) as process:
            first = b"".join(process.stdout.readline() for _ in range(10))
            process.send_signal(number)
            rest, errors = process.communicate(timeout=60)
    assert process.returncode == 128 + number, errors
    records, (drawn,) = json_lines((first + rest).decode()), Path("out").iterdir()
    assert all(cell(each) == (each["frame_id"] - 1) % 16 for each in records)
    assert drawn.stem == "stream" and 10 <= len(read_clip(drawn)[0]) == len(records) < 5000
    assert b"secret" not in first + errors and (b"dropped" in errors) == live
