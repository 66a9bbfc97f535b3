"""The server's page in a real browser, directly and through a proxy on loopback."""

import io
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import requests
from PIL import ExifTags, Image
from selenium.webdriver.support.wait import WebDriverWait

from tests.browser import chromium
from tests.inference import toy
from tests.serving.test_serve import KEY, NAMES, pets, serving  # noqa: F401

UPRIGHT = Image.fromarray(toy.picture(toy.SCENES["a"])).resize((256, 512), 0)


@pytest.fixture(scope="module")
def server(pets):  # noqa: F811
    with serving(pets, DARKNET_PY_API_KEY=KEY) as process:
        yield process


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture
def photo(tmp_path):
    UPRIGHT.save(tmp_path / "a.png")
    return tmp_path / "a.png"


@pytest.fixture
def proxy(server):
    """A proxy that passes the page on, and answers an upload with ``status`` once ``ready`` is set."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            answer = requests.get(server.url + self.path, timeout=60)
            self.send_response(answer.status_code)
            self.send_header("Content-Type", answer.headers["Content-Type"])
            self.end_headers()
            self.wfile.write(answer.content)

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            front.ready.wait(60)
            self.send_error(front.status)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as front:
        front.url, front.ready, front.status = f"http://127.0.0.1:{front.server_port}", threading.Event(), 502
        threading.Thread(target=front.serve_forever, args=[0.01], daemon=True).start()
        yield front
        front.ready.set()
        front.shutdown()


def choose(browser, path, url=None, key=KEY):
    if url:
        browser.get(url)
        browser.find_element("id", "key").send_keys(key)
    browser.find_element("id", "file").send_keys(str(path))


def wait_for(browser, words):
    WebDriverWait(browser, 60, 0.05).until(lambda _: words in browser.find_element("id", "status").text)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tiff"])
def test_the_boxes_lie_on_their_objects_in_a_portrait_photo(browser, server, tmp_path, suffix):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    quality = {"jpg": {"quality": 100, "subsampling": 0}, "webp": {"lossless": True}}.get(suffix, {})
    UPRIGHT.transpose(Image.Transpose.ROTATE_90).save(path := tmp_path / f"a.{suffix}", exif=exif, **quality)
    choose(browser, path, server.url)
    wait_for(browser, "Found 2")
    WebDriverWait(browser, 60, 0.05).until(
        lambda _: browser.find_element("id", "image").rect["height"] == 512
    )
    for box, colour in zip(browser.find_elements("css selector", "#boxes div"), (0, 2), strict=True):
        pixels = np.array(Image.open(io.BytesIO(box.screenshot_as_png)).convert("RGB"))
        assert pixels.shape[:2] == (128, 64)
        assert (pixels[64, 32] > 200).tolist() == [channel == colour for channel in range(3)]


def test_names_are_text_on_the_boxes_and_the_strongest_is_on_top(browser, server, photo):
    choose(browser, photo, server.url)
    wait_for(browser, "Found 2")
    for selector in "li", "#boxes b":
        shown = browser.find_elements("css selector", selector)
        assert [each.text.rpartition(" ")[0] for each in shown] == NAMES[::2]
    boxes = browser.find_elements("css selector", "#boxes div")
    strong, weak = (int(each.value_of_css_property("z-index")) for each in boxes)
    assert strong > weak and browser.title == "darknet-py"


@pytest.mark.parametrize("how", ["enter", "button", "chooser"])
def test_the_same_photo_is_tried_again_with_the_key(browser, server, photo, how):
    choose(browser, photo, server.url, key="")
    wait_for(browser, "key is missing")
    browser.find_element("id", "key").send_keys(KEY + "\n" * (how == "enter"))
    if how == "button":
        browser.find_element("id", "again").click()
    if how == "chooser":
        choose(browser, photo)
    wait_for(browser, "Found 2")


def test_a_bad_file_is_not_blamed_on_the_server(browser, server, photo):
    photo.write_bytes(bytes(33 * 2**20))
    choose(browser, photo, server.url)
    wait_for(browser, "32 MiB")
    photo.write_bytes(b"no image")
    choose(browser, photo)
    wait_for(browser, "not an image")
    photo.unlink()
    browser.find_element("id", "again").click()
    wait_for(browser, "cannot be read")


def test_a_slow_a_proxied_and_a_stopped_server_are_told_apart(browser, proxy, photo):
    choose(browser, photo, proxy.url)
    wait_for(browser, "slow to answer")
    proxy.ready.set()
    wait_for(browser, "A proxy answered in the server's place, with status 502")
    proxy.status = 413
    choose(browser, photo)
    wait_for(browser, "limit on uploads")
    proxy.shutdown()
    proxy.server_close()
    choose(browser, photo)
    wait_for(browser, "cannot be reached")
