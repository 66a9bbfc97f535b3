"""Darknet's ``detector demo``, with its lines and its JSON."""

import math
from pathlib import Path
from types import SimpleNamespace as Flags

from darknet_py.cli.console import echo, status
from darknet_py.cli.detect import stopped_by_signals
from darknet_py.cli.options import STANDARD_OUTPUT, json_target
from darknet_py.inference.feeds import Feed, Input
from darknet_py.inference.predictor import Predictor
from darknet_py.inference.records import demo_lines, json_frame, json_writer
from darknet_py.inference.results import FrameResult
from darknet_py.inference.video.playing import Player
from darknet_py.system.atomic import make_folder


def play_demo(predictor: Predictor, names: list[str], source: Input, flags: Flags) -> None:
    def report(found: FrameResult) -> None:
        status(found.status)
        if target:
            write(json_frame(found, with_source=False))
        if flags.json_file_output != STANDARD_OUTPUT:
            rates = f"FPS:{player.meter.recent:.1f} \t AVG_FPS:{player.meter.average:.1f}"
            echo("\n".join(["Objects:", "", *demo_lines(found.result, names, flags.ext_output), "", rates]))

    if flags.prefix:
        make_folder(Path(f"{flags.prefix}_").parent)
    target = json_target(flags.json_file_output)
    with stopped_by_signals() as stop, json_writer(target, True, live=isinstance(source, Feed)) as write:
        player = Player(
            predictor,
            names,
            stop,
            show=not (flags.dont_show or flags.prefix or flags.benchmark),
            boxes=not (flags.dontdraw_bbox or flags.benchmark),
            prefix=flags.prefix,
            step=flags.skip + 1,
            time_limit=flags.time_limit_sec or math.inf,
            repeat_first=flags.benchmark,
        )
        player.play(source, flags.out_filename, report)
