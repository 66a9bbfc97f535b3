"""Searches the inputs of one ``detect`` in turn. A bad input does not cost the others their results."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path

import cv2

from darknet_py.dataset.images import write_image
from darknet_py.errors import DarknetError, FileError, raise_all
from darknet_py.inference.drawing import draw_detections
from darknet_py.inference.feeds import Feed, Input, is_video
from darknet_py.inference.records import Target, csv_writer, json_frame, json_line, json_writer
from darknet_py.inference.results import Counts, FrameResult
from darknet_py.inference.video.playing import Player
from darknet_py.project.detecting.crops import CropWriter
from darknet_py.project.labelling.writer import LabelWriter
from darknet_py.system.display import Block, Displayed, Table
from darknet_py.system.progress import report as report_progress

log = logging.getLogger(__name__)

Callback = Callable[[FrameResult], object]


@dataclass(repr=False)
class DetectSummary(Displayed):
    """What one ``detect`` searched, found and wrote."""

    frames: int = 0  # An image counts as one.
    objects: Counter[str] = field(default_factory=Counter)  # The boxes of each class, over all frames.
    counts: dict[str, Counts] = field(default_factory=dict)  # Each video's last, with all tracks' times.
    drawings: list[Path] = field(default_factory=list)
    labels: list[Path] = field(default_factory=list)
    crops: int = 0

    def _brief(self) -> str:
        written = f"{len(self.drawings)} drawings, {len(self.labels)} label files"
        written += f", {self.crops} crops" * bool(self.crops)
        return f"{self.objects.total()} objects in {self.frames} frames; {written}"

    def _blocks(self) -> list[Block]:
        return [Table([("class", "objects"), *self.objects.most_common()], "<>"), f"{self._brief()}."]

    def add(self, found: FrameResult) -> None:
        self.frames += 1
        self.objects.update(found.names[each.class_id] for each in found.result.entries(found.names))
        if found.counts:
            earlier = self.counts.get(str(found.source), {}).get("zones")
            times = [zone["seconds"] for zone in earlier] if earlier else [{} for _ in found.counts["zones"]]
            zones = []
            for zone, seconds in zip(found.counts["zones"], times, strict=True):
                seconds.update(zone["seconds"])
                zones.append(zone | {"seconds": seconds})
            self.counts[str(found.source)] = found.counts | {"zones": zones}


@dataclass
class Search:
    """The inputs of one ``detect``, and the outputs that each result is handed to."""

    player: Player
    inputs: Sequence[Input]
    drawings: list[Path]  # One for each input, or none.
    labels: LabelWriter | None
    crops: CropWriter | None
    callbacks: list[Callback]
    _summary: DetectSummary = field(default_factory=DetectSummary)
    _problems: list[DarknetError] = field(default_factory=list)

    def run(self, json: Target, csv: Target) -> DetectSummary:
        by_line, live = any(map(is_video, self.inputs)), isinstance(self.inputs[0], Feed)
        with ExitStack() as stack:
            if self.labels:
                stack.callback(self.labels.close)
            if json:
                write = stack.enter_context(json_writer(json, as_array=not by_line, live=live))
                self.callbacks.insert(
                    0, lambda found: write(json_line(found) if by_line else json_frame(found))
                )
            if csv:
                self.callbacks.insert(0, stack.enter_context(csv_writer(csv, live)))
            if self.crops:
                self.callbacks.append(self.crops.write)
            self.callbacks.append(self._summary.add)
            for videos, group in groupby(range(len(self.inputs)), lambda index: is_video(self.inputs[index])):
                if videos:
                    for index in group:
                        self._video(index)
                else:
                    self._images(list(group))
        if drawn := [each for each in self._summary.drawings if not is_video(each)]:
            log.info("Drawn in %s", drawn[0] if len(drawn) == 1 else drawn[0].parent)
        if self.crops:
            self._summary.crops = self.crops.count
            log.info(
                "Saved %d crop%s in %s", self.crops.count, "s" * (self.crops.count != 1), self.crops.folder
            )
        if self.labels:
            self._summary.labels = sorted(self.labels.written)
            self._problems += self.labels.kept_problems()
        raise_all(self._problems)
        return self._summary

    def _images(self, indices: list[int]) -> None:
        paths, names = [Path(str(self.inputs[index])) for index in indices], self.player.names
        results = replace(self.player.predictor, keep_pixels=bool(self.drawings or self.crops)).try_all(paths)
        for index, image, result in zip(indices, paths, results, strict=True):
            if self.player.stopped():
                return
            if isinstance(result, FileError):
                self._note(result)
                continue
            try:
                if self.labels:
                    self.labels.write(image, result)
                if self.drawings and result.pixels is not None:
                    drawn = draw_detections(
                        result.pixels, result.detections(names), captions=self.player.captions
                    )
                    write_image(self.drawings[index], drawn)
                    self._summary.drawings.append(self.drawings[index])
            except FileError as error:
                self._note(error)
            except (MemoryError, cv2.error):
                self._note(FileError(image, "there is not enough memory to draw this image. Scale it down."))
            self._report(FrameResult(image, index + 1, result, names))
            report_progress("Detecting", index + 1, len(self.inputs))

    def _video(self, index: int) -> None:
        if self.player.stopped():
            return
        source, out = self.inputs[index], self.drawings[index] if self.drawings else None
        saver = self.labels.frame_saver(source) if self.labels else None
        try:
            if self.player.play(source, out, self._report, saver) and out:
                self._summary.drawings.append(out)
        except FileError as error:
            if str(error.path) != str(source):  # A result cannot be written, and nor could the next.
                raise
            self._note(error)

    def _report(self, found: FrameResult) -> None:
        for callback in self.callbacks:
            callback(found)

    def _note(self, error: FileError) -> None:
        self._problems.append(FileError(error.path, error.problem, error.line))  # Its traceback holds pixels.
