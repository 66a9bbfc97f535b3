"""A training run in the lines that Darknet prints, which people's log parsers expect."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from darknet_py.cli.console import echo
from darknet_py.cli.darknet.prompt import head_lines
from darknet_py.cli.map import darknet_report
from darknet_py.errors import FileError
from darknet_py.formats import outputs
from darknet_py.formats.text import read_bytes
from darknet_py.layers.yolo import GaussianYolo, Yolo
from darknet_py.ops import Total
from darknet_py.runtime.solver import HeadReport
from darknet_py.system.atomic import remove_partials, write_bytes
from darknet_py.training import events
from darknet_py.training.job import Job

log = logging.getLogger(__name__)


class DarknetLog:
    """Prints training events in Darknet's words. Call ``follow`` before running the trainer."""

    def __init__(self) -> None:
        self._scored: events.Scored | None = None
        self._size: tuple[int, int] | None = None
        self._box_steps = self._rewritten = 0.0
        self._chart_time: int | None = None

    def follow(self, job: Job) -> None:
        self._job, self._net = job, job.model.architecture.net
        self._chart_time = self._latest_chart_time()

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.Started():
                net = self._net
                remove_partials(Path(), "chart.png", self._job.backup.chart.name)
                echo(
                    f"Learning Rate: {net.learning_rate:g}, Momentum: {net.momentum:g}, Decay: {net.decay:g}"
                )
                echo("\n".join(head_lines(self._job.model.architecture)))
            case events.Stepped():
                self._step(event)
                self.copy_chart()
            case events.Scored():
                self._scored, result = event, event.evaluation
                echo("\n".join(darknet_report(result)))
                echo(f"\n mean_average_precision (mAP@{result.iou_thresh:.2f}) = {result.map:f} ")
                if result.map == event.best_map:
                    echo("New best mAP!")
            case events.Saved():
                echo(f"Saving weights to {event.path}", err=True)

    def copy_chart(self) -> None:
        """Copy the chart into the current folder, under Darknet's two names."""
        chart, drawn_at = self._job.backup.chart, self._latest_chart_time()
        if drawn_at is not None and drawn_at != self._chart_time:
            try:
                for name in "chart.png", chart.name:
                    outputs.make_way(Path(name), outputs.DRAWING)
                    write_bytes(Path(name), read_bytes(chart))
            except FileError as error:
                log.warning("%s The chart is in %s.", error, chart)
            self._chart_time = self._latest_chart_time()

    def _latest_chart_time(self) -> int | None:
        chart = self._job.backup.chart
        return chart.stat().st_mtime_ns if chart.is_file() else None

    def _step(self, step: events.Stepped) -> None:
        if (random := self._job.model.architecture.head.random) and step.size != self._size:
            self._size = step.size
            echo(f"Resizing, random_coef = {1.4 if random == 1 else random:.2f} ")
            echo("\n {} x {} ".format(*step.size))
        echo(f"Loaded: {step.load_seconds:f} seconds")
        for heads in step.heads:
            self._subdivision(heads, step.batch // len(step.heads))
        echo("\n".join(self._step_lines(step)))

    def _step_lines(self, step: events.Stepped) -> Iterator[str]:
        hours, scores = step.seconds_left / 3600, ""
        if step.next_map is not None:
            yield f"\n (next mAP calculation at {step.next_map} iterations) "
        if self._scored and self._scored.evaluation.map > 0:
            result, best = self._scored.evaluation, self._scored.best_map
            last = f"mAP@{result.iou_thresh:.2f} = {100 * result.map:.2f} %"
            yield f" Last accuracy {last}, best = {100 * best:.2f} % "
            scores = f" map={result.map:.2f} best={best:.2f}"
        yield f"{step.iteration}/{self._net.max_batches}: loss={step.loss:.1f}{scores} hours left={hours:.1f}"
        yield (
            f" {step.iteration}: {step.loss:f}, {step.average_loss:f} avg loss, {step.rate:f} rate, "
            f"{step.step_seconds:f} seconds, {step.iteration * step.batch} images, {hours:f} hours left"
        )

    def _subdivision(self, heads: Sequence[HeadReport], images: int) -> None:
        yolo_heads = [head for head in heads if head.node.name != "region"]
        for head in heads:
            if head.node.name == "region":
                echo(_region_line(head, images))
        if yolo_heads:
            self._box_steps += sum(float(head.totals[Total.BOX_STEPS]) for head in yolo_heads)
            self._rewritten += sum(float(head.totals[Total.REWRITTEN]) for head in yolo_heads)
            share = 100 * self._rewritten / max(self._box_steps, 1)
            total = f" total_bbox = {self._box_steps:.0f}, rewritten_bbox = {share:f} % "
            echo("\n".join([*(_yolo_line(head, images) for head in yolo_heads), total]), err=True)


def _yolo_line(head: HeadReport, images: int) -> str:
    layer, totals = head.node.layer, head.totals
    assert isinstance(layer, Yolo | GaussianYolo)
    detailed = isinstance(layer, GaussianYolo) or layer.show_details
    count = max(int(totals[Total.COUNT]), 1)
    loss = (totals[Total.BOX_SQUARES] + totals[Total.CLASS_SQUARES]) / images
    class_loss = layer.obj_normalizer * totals[Total.CLASS_SQUARES] / images
    parts = f"class_loss = {class_loss:f}, iou_loss = {loss - class_loss:f}, " if detailed else ""
    kind = layer.iou_loss if layer.iou_loss in ("mse", "giou") else "iou"
    weights = (
        f"iou: {layer.iou_normalizer:.2f}, obj: {layer.obj_normalizer:.2f}, cls: {layer.cls_normalizer:.2f}"
    )
    return (
        f"v3 ({kind} loss, Normalizer: ({weights}) Region {head.node.index} "
        f"Avg (IOU: {totals[Total.IOU] / count:f}), count: {count}, {parts}total_loss = {loss:f} "
    )


def _region_line(head: HeadReport, images: int) -> str:
    count, shape = int(head.totals[Total.COUNT]), head.node.shape
    mean = head.totals / max(count, 1)
    anywhere = head.totals[Total.ANY_OBJECTNESS] / (images * shape.height * shape.width * head.node.head.num)
    return (
        f"Region Avg IOU: {mean[Total.IOU]:f}, Class: {mean[Total.CLASS]:f}, "
        f"Obj: {mean[Total.OBJECTNESS]:f}, No Obj: {anywhere:f}, "
        f"Avg Recall: {mean[Total.RECALLED]:f},  count: {count}"
    )
