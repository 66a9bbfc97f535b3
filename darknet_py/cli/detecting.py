"""The work of ``darknet-py detect``. A bad input does not cost the others their results."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import cv2
from click.exceptions import Exit

from darknet_py.cli.console import echo
from darknet_py.cli.options import STANDARD_OUTPUT, json_array
from darknet_py.cli.playing import Player, text_as_it_comes
from darknet_py.dataset.images import write_image
from darknet_py.errors import DarknetError, FileError, raise_all
from darknet_py.inference.drawing import draw_detections
from darknet_py.inference.feeds import Feed, Input, is_video
from darknet_py.inference.predictor import Predictor
from darknet_py.inference.records import (
    json_frame,
    json_line,
    result_lines,
)
from darknet_py.inference.results import Result
from darknet_py.inference.tracking.scene import Tracking
from darknet_py.project.labelling.frames import FrameSaver
from darknet_py.project.labelling.writer import LabelWriter
from darknet_py.system.atomic import make_folder
from darknet_py.system.progress import report as report_progress
from darknet_py.training.interrupts import KILLED_BY, StopRequest


class Outputs(NamedTuple):
    """Where the results of one ``detect`` go."""

    drawings: list[Path]  # One for each input, or none.
    labels: LabelWriter | None
    frames: list[Path]  # With labels, the folder for each input's frames.
    json_file: Path | None
    coordinates: bool
    window: bool
    captions: bool
    every: int
    tracking: Tracking | None


def detect_all(predictor: Predictor, names: list[str], inputs: list[Input], outputs: Outputs) -> None:
    if outputs.drawings:
        make_folder(outputs.drawings[0].parent)
    run = _Run(predictor, names, inputs, outputs)
    if any(map(is_video, inputs)):
        with text_as_it_comes(outputs.json_file) as append:
            run.with_videos(append)
    else:
        with run.stop.listening(), json_array(outputs.json_file) as add_frame:
            for each in run.images(range(len(inputs))):
                add_frame(json_frame(*each))
                if run.stop.signal:
                    break
    run.finish()


class _Run:
    """One ``detect``, with what it has written and what has gone wrong so far."""

    def __init__(self, predictor: Predictor, names: list[str], inputs: list[Input], outputs: Outputs) -> None:
        self.predictor, self.names, self.inputs, self.outputs = predictor, names, inputs, outputs
        self.problems: list[DarknetError] = []
        self.drawn: list[Path] = []
        self.stop, self._printing = StopRequest(), True

    def with_videos(self, append: Callable[[str], None]) -> None:
        outputs = self.outputs
        player = Player(
            replace(self.predictor, keep_pixels=bool(outputs.labels)),
            self.names,
            outputs.window,
            step=outputs.every,
            captions=outputs.captions,
            quiet=outputs.json_file == STANDARD_OUTPUT,
            tracking=outputs.tracking,
        )
        for videos, indices in groupby(range(len(self.inputs)), lambda index: is_video(self.inputs[index])):
            if not videos:
                for each in self.images(list(indices)):
                    append(json_line(*each))
                continue
            for index in indices:
                self._video(player, index, append)
                if player.dismissed:
                    return

    def images(self, indices: Sequence[int]) -> Iterator[tuple[Result, list[str], int, str]]:
        """For each that can be read, the arguments of its JSON."""
        drawings = self.outputs.drawings
        paths = [Path(str(self.inputs[index])) for index in indices]
        results = replace(self.predictor, keep_pixels=bool(drawings)).try_all(paths)
        for index, image, result in zip(indices, paths, results, strict=True):
            if isinstance(result, FileError):
                self._note(result)
                continue
            self._print(str(image), result)
            try:
                if self.outputs.labels:
                    self.outputs.labels.write(image, result)
                if result.pixels is not None:
                    found, captions = result.detections(self.names), self.outputs.captions
                    write_image(drawings[index], draw_detections(result.pixels, found, captions=captions))
                    self.drawn.append(drawings[index])
            except FileError as error:
                self._note(error)
            except (MemoryError, cv2.error):
                self._note(FileError(image, "there is not enough memory to draw this image. Scale it down."))
            report_progress("Detecting", index + 1, len(self.inputs))
            yield result, self.names, index + 1, str(image)

    def finish(self) -> None:
        if self.drawn:
            echo(f"Drawn in {self.drawn[0] if len(self.drawn) == 1 else self.drawn[0].parent}", err=True)
        labels = self.outputs.labels
        if labels and (count := len(labels.written)):
            echo(f"Wrote {count} label file{'s' * (count != 1)}, such as {min(labels.written)}", err=True)
        elif labels and not (labels.kept or self.problems):
            echo("No box was found that has no label yet.", err=True)
        if labels and labels.kept:
            first, *others = labels.kept
            which = "these labels" + f", and {len(others)} more," * bool(others)
            problem = f"{which} already exist, and are kept. Add --overwrite to replace them, or --append."
            self.problems.append(FileError(first, problem))
        if self.stop.signal:
            echo("\n".join([*(f"Error: {each}" for each in self.problems), "Interrupted."]), err=True)
            raise Exit(KILLED_BY + self.stop.signal)
        raise_all(self.problems)

    def _video(self, player: Player, index: int, append: Callable[[str], None]) -> None:
        source, outputs = self.inputs[index], self.outputs
        printed = outputs.coordinates or (
            isinstance(source, Feed) and not (outputs.drawings or outputs.json_file)
        )

        saver = outputs.labels and FrameSaver(outputs.frames[index], source.stem, outputs.labels)

        def report(number: int, result: Result) -> None:
            if outputs.json_file:
                append(
                    json_line(result, self.names, number, str(source), player.scene and player.scene.counts)
                )
            if saver:
                saver.add(number, result)
            if printed:
                self._print(f"{source}, frame {number}", result)

        try:
            player.play(source, outputs.drawings[index] if outputs.drawings else None, report)
        except Exit:  # By a signal, so the end will not list them.
            for problem in self.problems:
                echo(f"Error: {problem}", err=True)
            raise
        except FileError as error:
            if str(error.path) != str(source):  # A result cannot be written, and nor could the next.
                raise
            self._note(error)

    def _print(self, title: str, result: Result) -> None:
        outputs = self.outputs
        if self._printing and outputs.json_file != STANDARD_OUTPUT:
            lines = list(result_lines(result, self.names, outputs.coordinates))
            try:
                echo("\n".join([f"{title}: {len(lines)} object{'s' * (len(lines) != 1)}", *lines]))
            except BrokenPipeError:  # As after `| head`. The files are still wanted.
                if not (outputs.json_file or outputs.labels or outputs.drawings):
                    raise
                self._printing = False
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # For Python's last flush.

    def _note(self, error: FileError) -> None:
        self.problems.append(FileError(error.path, error.problem))  # Its traceback holds the pixels.
