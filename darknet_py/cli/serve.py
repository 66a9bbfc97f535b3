"""``darknet-py serve``: answers requests for detections over HTTP."""

import os
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click

from darknet_py.cli import options
from darknet_py.cli.console import echo
from darknet_py.cli.options import PATH
from darknet_py.errors import DarknetError
from darknet_py.system.extras import require

KEY = "DARKNET_PY_API_KEY"


@click.command()
@click.argument("cfg", type=PATH)
@click.argument("weights", type=PATH, required=False)
@click.option("--host", default="127.0.0.1", help=f"The address to listen on. Any but loopback needs {KEY}.")
@click.option("--port", type=click.IntRange(0, 65535), default=5000, metavar="N", help="The port (5000).")
@options.detection_options
@options.labelmap_option
@options.device_options
def serve(cfg: Path, weights: Path | None, host: str, port: int, labelmap: Path | None, **given: Any) -> None:
    """Answer requests for detections in DeepStack's protocol, as Frigate and Home Assistant send them.

    CFG needs no WEIGHTS if it is a project's folder, an exported file or a published model's name.
    """
    require("serve", "serve", "starlette", "uvicorn", "python_multipart")
    from darknet_py.inference.arguments import class_thresholds
    from darknet_py.inference.detector import LazyDetector
    from darknet_py.inference.names import write_labelmap
    from darknet_py.serving.app import Service, is_loopback
    from darknet_py.serving.batcher import Batcher
    from darknet_py.serving.server import bound_socket, run

    key = os.environ.get(KEY, "").strip() or None
    if not (key or is_loopback(host)):
        raise DarknetError(
            f"Other machines could reach {host}, so it needs a key. Put a long random one in {KEY}."
        )
    search = options.detection_keywords(given)
    with bound_socket(host, port) as listener, ExitStack() as stack:
        detector = LazyDetector(cfg, weights, **given)
        if labelmap:
            write_labelmap(labelmap, detector.names)
        files, names = detector.files, detector.names
        floors = class_thresholds(search["thresh"], names, default=files.signature.thresh_inside)
        batcher = stack.enter_context(closing(Batcher(detector.predictor(**search), floors)))
        models = [
            cfg.resolve().name if cfg.is_dir() else files.path.stem,
            files.path.stem,
            files.weights.stem,
        ]
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        routes = f"POST /v1/vision/detection, or /v1/vision/custom/{quote(models[0], errors='replace')}"
        run(
            Service(batcher, names, models, key).app(),
            listener,
            lambda: echo(f"Listening on {address}\n{routes}", err=True),
        )
