"""A real server in a process of its own, on loopback."""

import io
import os
import re
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest
import requests
from deepstack.core import DeepstackException, DeepstackObject
from PIL import Image
from selenium.webdriver.support.wait import WebDriverWait

from darknet_py import Detector
from darknet_py.serving.description import MOST_IN_PROGRESS
from tests.browser import chromium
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
def serving(pets, **environment):
    command = [sys.executable, "-m", "darknet_py", "serve", pets, "--port", "0", "--device", "cpu"]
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
        for wrong in "", KEY + "\u00e5":
            with pytest.raises(DeepstackException, match="401"):
                DeepstackObject("127.0.0.1", server.port, api_key=wrong).detect(image(pets))
        assert "Cannot listen" in run("serve", pets, "--port", server.port, status=1).stderr
        server.terminate()
        assert KEY not in server.stderr.read()


def test_the_page_shows_the_boxes_with_their_names_as_text(server, pets, tmp_path):
    Image.open(io.BytesIO(image(pets))).resize((256, 256), 0).save(tmp_path / "a.png")
    with chromium() as browser:
        browser.get(server.url)
        browser.find_element("id", "file").send_keys(str(tmp_path / "a.png"))
        items = WebDriverWait(browser, 60).until(lambda _: browser.find_elements("tag name", "li"))
        assert [each.text.rpartition(" ")[0] for each in items] == NAMES[
            ::2
        ] and browser.title == "darknet-py"
        box, shown = (browser.find_element("css selector", each).rect for each in ("#boxes div", "img"))
        assert (box["x"] - shown["x"], box["y"] - shown["y"], box["width"]) == (0, 64, 64)
