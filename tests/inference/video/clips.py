"""Videos of the toy detector's squares, and a camera that serves them on loopback."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import cv2
import numpy as np

from darknet_py.inference.video.opencv import silence
from tests.inference import toy

silence()  # OpenCV reads the setting when it first touches a video, which here is to write one.


def frame(index, size=(64, 64)):
    """BGR, with a red square in the cell that has this number. There are 16."""
    pixels = toy.picture([(0, index % 4, index // 4 % 4)])
    return cv2.resize(np.ascontiguousarray(pixels[..., ::-1]), size, interpolation=cv2.INTER_NEAREST)


def write_clip(path, frames=21, rate=12.5, codec="mp4v", first=0):
    writer = cv2.VideoWriter(str(Path(path).absolute()), cv2.VideoWriter.fourcc(*codec), rate, (64, 64))
    for index in range(first, first + frames):
        writer.write(frame(index))
    writer.release()
    return Path(path)


def read_clip(path):
    """Its frames and their rate."""
    capture, frames = cv2.VideoCapture(str(Path(path).absolute())), []
    while (pixels := capture.read()[1]) is not None:
        frames.append(pixels)
    return frames, capture.get(cv2.CAP_PROP_FPS)


def json_lines(text):
    assert text.endswith("\n")
    return [json.loads(line) for line in text.splitlines()]


def cell(record):
    (found,) = record["objects"]
    place = found["relative_coordinates"]
    return int(4 * place["center_x"]) + 4 * int(4 * place["center_y"])


@contextmanager
def serving(answer):
    """``answer(handler, number)`` serves each request. Gives the host and port."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            with suppress(ConnectionError):
                answer(self, len(requests))

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def send_mjpeg(handler, frames, pause=0.005):
    handler.send_response(200)
    handler.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
    handler.end_headers()
    for pixels in frames:
        data = cv2.imencode(".jpg", pixels)[1].tobytes()
        heading = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(data)}\r\n\r\n"
        handler.wfile.write(heading.encode() + data + b"\r\n")
        time.sleep(pause)
