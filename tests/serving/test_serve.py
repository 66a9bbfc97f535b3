"""A real server in a process of its own, on loopback."""

import os
import re
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import cv2
import pytest
import requests
from deepstack.core import DeepstackException, DeepstackObject

from darknet_py import Detector
from darknet_py.serving.description import MOST_IN_PROGRESS
from tests.cli.running import run
from tests.inference import toy
from tests.inputs.changes import png_header

NAMES, KEY = ["<img src=x onerror=\"document.title='run'\">", "green", "bl\u00e5"], "s3cret-key"
ROUTE = "/v1/vision/detection"


@pytest.fixture(scope="module")
def pets(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1,localhost")
        yield toy.write_trained(tmp_path_factory.mktemp("served") / "pets", NAMES)


@contextmanager
def serving(pets, *flags, **environment):
    command = [sys.executable, "-m", "darknet_py", "serve", pets, "--port", "0", "--device", "cpu", *flags]
    with subprocess.Popen(
        command, env=os.environ | environment, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            ports = (re.search(r"Listening on http://127.0.0.1:(\d+)", line) for line in process.stderr)
            process.port = int(next(filter(None, ports))[1])
            process.url = f"http://127.0.0.1:{process.port}"
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def server(pets):
    with serving(pets) as process:
        yield process


def image(pets, name="a"):
    return (pets / f"images/{name}.png").read_bytes()


def post(server, data, route=ROUTE, headers=None, **fields):
    return requests.post(server.url + route, files={"image": data}, data=fields, headers=headers, timeout=60)


def half_sent(server, data):
    """A connection whose request the server has in hand, and the rest of that request."""
    request = requests.Request("POST", server.url + ROUTE, files={"image": data}).prepare()
    lines = [
        f"POST {ROUTE} HTTP/1.1",
        "Host: localhost",
        "Expect: 100-continue",
        *map(": ".join, request.headers.items()),
    ]
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    connection.sendall("\r\n".join([*lines, "", ""]).encode())
    assert b" 100 " in connection.recv(4096)
    return connection, request.body


@pytest.mark.parametrize("model", [None, "pets"])
def test_the_published_client_gets_the_detectors_boxes(server, pets, model):
    found = DeepstackObject("127.0.0.1", server.port, min_confidence=0.3, custom_model=model).detect(
        image(pets)
    )
    expected = Detector(pets).detect(image(pets), 0.3)
    assert len(expected) == 2
    assert [list(each.values()) for each in found] == [
        [each.name, each.confidence, *each.box.xyxy] for each in expected
    ]
    assert list(found[0]) == ["label", "confidence", "x_min", "y_min", "x_max", "y_max"]


def test_clients_at_once_each_get_their_own_answer(server, pets):
    cases = [("a", 0.3, 2), ("b", 0.3, 1), ("a", 0.9, 1), ("c", "", 0)] * 25
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(
            lambda case: post(server, image(pets, case[0]), min_confidence=case[1]).json(), cases
        )
        assert [len(each["predictions"]) for each in answers] == [count for *_, count in cases]


def test_bad_requests_get_their_cause_as_json(server, pets):
    url, good, endless = server.url + ROUTE, image(pets), (bytes(2**20) for _ in range(33))
    form = {"Content-Type": "multipart/form-data; boundary=x"}
    start = b'--x\r\nContent-Disposition: form-data; name="image"; filename="a"\r\n\r\n'
    answers = [
        (post(server, good[:80]), 400, "damaged"),
        (post(server, b""), 400, "empty"),
        (post(server, str(pets / "images/a.png").encode()), 400, "not an image"),
        (post(server, good, min_confidence="nan"), 400, "from 0 to 1"),
        (post(server, png_header(8000)), 413, "50,000,000 pixels"),
        (post(server, bytes(33 * 2**20)), 413, "32 MiB"),
        (
            requests.post(url, (part for each in ([start], endless) for part in each), headers=form),
            413,
            "32 MiB",
        ),
        (requests.post(url, b"no form", headers=form), 400, ""),
        (requests.post(url, good), 400, "multipart"),
        (post(server, good, "/v1/vision/custom/other"), 404, "No model"),
        (post(server, good, headers={"Host": "example.invalid"}), 403, "localhost"),
    ]
    for answer, status, cause in answers:
        assert (answer.status_code, answer.json()["success"]) == (status, False) and cause in answer.json()[
            "error"
        ]
    assert requests.get(f"{server.url}/health").json() == {"success": True}
    assert ROUTE in requests.get(f"{server.url}/openapi.json").json()["paths"]


def test_a_full_queue_answers_at_once_and_abandoned_requests_free_it(server, pets):
    with ExitStack() as stack:
        for _ in range(MOST_IN_PROGRESS):
            stack.enter_context(half_sent(server, image(pets))[0])
        assert post(server, image(pets)).status_code == 503
    assert any(post(server, image(pets)).ok for _ in range(100))


@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGTERM")
def test_sigterm_finishes_the_request_in_progress(pets):
    with serving(pets) as server:
        connection, body = half_sent(server, image(pets))
        server.send_signal(signal.SIGTERM)
        with pytest.raises(subprocess.TimeoutExpired):
            server.wait(0.5)
        with connection:
            connection.sendall(body)
            assert b'"success": true' in connection.makefile("rb").read()
        assert server.wait(60) == 0


def test_a_key_is_needed_off_loopback_and_is_never_shown(pets, monkeypatch):
    monkeypatch.delenv("DARKNET_PY_API_KEY", raising=False)
    assert "DARKNET_PY_API_KEY" in run("serve", pets, "--host", "0.0.0.0", status=1).stderr
    with serving(pets, DARKNET_PY_API_KEY=KEY) as server:
        assert DeepstackObject("127.0.0.1", server.port, api_key=KEY).detect(image(pets))
        assert post(server, image(pets), headers={"Authorization": f"Bearer {KEY}"}).ok
        for login, status in (f"frigate:{KEY}", 200), (f"{KEY}:", 200), ("frigate:wrong", 401):
            address = server.url.replace("//", f"//{login}@") + ROUTE
            assert requests.post(address, {"api_key": ""}, files={"image": image(pets)}).status_code == status
        assert post(server, image(pets), headers={"Authorization": "Basic \u00e5=x"}).status_code == 401
        assert post(server, image(pets), headers={"Authorization": "Basic cHJveHk6eA=="}, api_key=KEY).ok
        for wrong in "", KEY + "\u00e5":
            with pytest.raises(DeepstackException, match="401"):
                DeepstackObject("127.0.0.1", server.port, api_key=wrong).detect(image(pets))
        assert "Cannot listen" in run("serve", pets, "--port", server.port, status=1).stderr
        server.terminate()
        assert KEY not in server.stderr.read()


def test_a_client_can_raise_the_given_thresholds_but_not_lower_them(pets):
    with serving(pets, "--thresh", f"{NAMES[2]}=0.9") as server:
        found = [post(server, image(pets), min_confidence=each).json()["predictions"] for each in (0.1, 1)]
        assert [[each["label"] for each in listed] for listed in found] == [NAMES[:1], []]
        weak = toy.picture([(1, 1, 1)]) // 239 * 198  # This is below the default, which nobody gave.
        data = cv2.imencode(".png", weak)[1].tobytes()
        found = [post(server, data, min_confidence=each).json()["predictions"] for each in ("", 0.1)]
        assert list(map(len, found)) == [0, 1]


def test_frigate_gets_no_more_than_its_rows_and_only_labels_of_its_map(pets, tmp_path):
    (names := tmp_path / "own.names").write_text("Truck\n7 up\nHard Hat\n")
    flags = "--max-objects", "5", "--names", names, "--labelmap", tmp_path / "labels.txt"
    crowd = toy.picture([(2 * (cell < 13), cell % 4, cell // 4) for cell in range(16)])
    with serving(pets, *flags) as server:
        found = post(server, cv2.imencode(".png", crowd[..., ::-1])[1].tobytes()).json()["predictions"]
    assert [each["label"] for each in found] == ["Truck"] * 3 + ["Hard Hat"] * 2
    assert (tmp_path / "labels.txt").read_text() == "000 truck\n001 7 up\n002 hard hat\n003 car\n"
    assert "not replaced" in run("serve", pets, "--port", "0", "--labelmap", names, status=1).stderr
