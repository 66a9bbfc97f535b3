import hashlib
import os
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

from darknet_py.dataset import seen
from darknet_py.runtime import pretrained
from darknet_py.runtime.devices import usable_gpus

REAL = Path(__file__).parents[2] / "shared" / "real"

# For a long search with fresh random choices: pytest --hypothesis-profile=long
settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.register_profile("long", settings.get_profile("quick"), max_examples=10_000, derandomize=False)
settings.load_profile("quick")

# No test may reach the published addresses. This one has no host, so it fails before any connection.
os.environ["DARKNET_PY_MIRROR"] = "http:///no-mirror"

# What compiles many kernels or starts many processes, by a part of its id. `make check` leaves these out.
SLOW = [
    "tests/cuda/",
    "emulator",
    "tests/training/distributed/",
    "test_widths.py",
    "test_parity.py",
    "test_cache.py",
    "test_multiscale.py",
    "test_survival.py",
    "test_published_models.py",
    "test_images_lost_in_training.py",
    "training/test_train.py",
    "test_compiling.py",
    "tests/serving/",
    "test_any_sequence.py",
    "test_int8.py",
    "test_mutated_states.py",
    "editor/test_page.py",
]


def pytest_collection_modifyitems(items):
    for item in items:
        if any(part in item.nodeid for part in SLOW):
            item.add_marker("slow")


@pytest.fixture(autouse=True)
def own_history(request, tmp_path_factory, monkeypatch):
    """Two tests may train the very same weights, and must not learn of each other's images from the cache."""
    name = hashlib.sha256(request.node.nodeid.encode()).hexdigest()[:16]
    monkeypatch.setattr(seen, "cache_root", lambda: tmp_path_factory.getbasetemp() / "histories" / name)


@pytest.fixture(scope="session")
def real():
    """Published models and labelled images with Darknet's answers, which cannot be part of the project."""
    if not REAL.is_dir():
        pytest.skip("needs the published models and datasets in ../shared/real")
    return REAL


@pytest.fixture
def mirror(real, tmp_path_factory, monkeypatch):
    """Serve both Yolo-Fastest models and YOLOX-Nano on loopback, to an empty download folder."""
    served, cache = tmp_path_factory.mktemp("served"), tmp_path_factory.mktemp("cache")
    for name in "yolo-fastest-1.1", "yolo-fastest-1.1-xl":
        (served / f"{name}.weights").write_bytes((real / "models" / name / f"{name}.weights").read_bytes())
    # This is another export of the published checkpoint, so it has another hash.
    (served / "yolox_nano.onnx").write_bytes(
        nano := (real / "models/yolox-nano/yolox_nano.onnx").read_bytes()
    )
    entry = pretrained.PUBLISHED["yolox-nano"]._replace(checksum=f"sha256:{hashlib.sha256(nano).hexdigest()}")
    monkeypatch.setitem(pretrained.PUBLISHED, "yolox-nano", entry)

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            server.requests.append(self.path)

        def log_error(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=served)) as server:
        server.requests, server.served, server.downloads = [], served, cache / "models"
        server.address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("DARKNET_PY_MIRROR", server.address)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(pretrained, "cache_root", lambda: cache)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(params=["reference", "cpu", "emulator", *(["cuda"] if usable_gpus() else [])])
def device(request):
    if request.param == "emulator" and not find_spec("numba_cuda"):
        pytest.skip("needs numba-cuda, which macOS lacks")
    return request.param
