"""Darknet's ``detector demo``, with its lines and its JSON."""

import math
from pathlib import Path
from types import SimpleNamespace as Flags

from darknet_py.cli.console import echo
from darknet_py.cli.options import STANDARD_OUTPUT
from darknet_py.cli.playing import Player, text_as_it_comes
from darknet_py.inference.feeds import Input
from darknet_py.inference.predictor import Predictor
from darknet_py.inference.records import demo_lines, json_frame
from darknet_py.inference.results import Result
from darknet_py.system.atomic import make_folder


def play_demo(predictor: Predictor, names: list[str], source: Input, flags: Flags) -> None:
    if flags.prefix:
        make_folder(Path(f"{flags.prefix}_").parent)
    player = Player(
        predictor,
        names,
        show=not (flags.dont_show or flags.prefix or flags.benchmark),
        boxes=not (flags.dontdraw_bbox or flags.benchmark),
        prefix=flags.prefix,
        step=flags.skip + 1,
        time_limit=flags.time_limit_sec or math.inf,
        repeat_first=flags.benchmark,
    )
    with text_as_it_comes(flags.json_file_output) as append:
        started = False

        def report(number: int, result: Result) -> None:
            nonlocal started
            if flags.json_file_output:
                append((", \n" if started else "[\n") + json_frame(result, names, number, None))
                started = True
            if flags.json_file_output != STANDARD_OUTPUT:
                rates = f"FPS:{player.meter.recent:.1f} \t AVG_FPS:{player.meter.average:.1f}"
                echo("\n".join(["Objects:", "", *demo_lines(result, names, flags.ext_output), "", rates]))

        try:
            player.play(source, flags.out_filename, report)
        finally:
            if started:
                append("\n]\n")
