"""The picture of a run's loss and mAP."""

import gc
import io
import logging
import time
import warnings
from pathlib import Path

from darknet_py.errors import FileError
from darknet_py.formats import outputs
from darknet_py.layers.net_options import NetOptions
from darknet_py.layers.schedule import Schedule
from darknet_py.system.atomic import write_bytes
from darknet_py.training.history import History

log = logging.getLogger(__name__)

_SECONDS_APART = 20  # Drawing takes as long as several iterations of a small network.
_MOST_POINTS = 2000
_LOSS_COLOUR, _MAP_COLOUR = "#2563eb", "#dc2626"


class Chart:
    """The chart's file, drawn again from time to time."""

    def __init__(self, path: Path, title: str, net: NetOptions, schedule: Schedule) -> None:
        self.path, self._title, self._net, self._schedule = path, title, net, schedule
        self._drawn_at, self._failed = time.monotonic(), False

    def refresh(self, history: History) -> None:
        """Draw, unless that was done a moment ago."""
        if time.monotonic() - self._drawn_at >= _SECONDS_APART:
            self.draw(history)

    def draw(self, history: History) -> None:
        """Draw the chart. If it cannot be written, warn once and let the run go on."""
        try:
            if history.records:
                self._draw(history)
        except FileError as error:
            if not self._failed:
                log.warning("%s The run does not depend on it.", error)
            self._failed = True
        gc.collect()  # A figure is megabytes in a cycle, and training makes too few objects to set this off.
        self._drawn_at = time.monotonic()

    def _draw(self, history: History) -> None:
        # Imported late because it is slow, and without pyplot, which keeps state and wants a display.
        from matplotlib.figure import Figure
        from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

        records, table = history.records, history.table()
        shown = records[:: -(len(records) // _MOST_POINTS + 1)]
        iterations, losses, averages, _, _ = zip(*shown, strict=True)
        figure = Figure(figsize=(9, 5), dpi=100)
        axes = figure.add_axes((0.09, 0.11, 0.83, 0.8))
        axes.plot(iterations, losses, color=_LOSS_COLOUR, alpha=0.2, linewidth=0.8)
        axes.plot(iterations, averages, color=_LOSS_COLOUR)
        # The first losses are hundreds of times the later ones, so they go off the top once there is a curve.
        lowest = max(min(averages), 1e-6)
        top = min(max(*losses, lowest) * 1.2, max(self._net.max_chart_loss, lowest * 10))
        last = self._schedule.last(self._net)
        axes.set(xlabel="Iteration", xlim=(0, last), ylim=(lowest / 2, top), yscale="log")
        axes.set_ylabel("Average loss", color=_LOSS_COLOUR)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if top < 1000 * lowest else (1,)))
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.yaxis.set_minor_formatter(NullFormatter())
        axes.grid(alpha=0.25)
        title = f"{self._title}: loss {records[-1].average_loss:.3g} at iteration {records[-1].iteration}"
        if scores := dict(table[table[:, -1] >= 0][:, [0, -1]].tolist()):
            right = axes.twinx()
            right.plot(
                list(scores), list(scores.values()), "o-", color=_MAP_COLOUR, markersize=4, clip_on=False
            )
            right.set_ylim(0, 1)
            right.set_ylabel("mAP", color=_MAP_COLOUR)
            title += f", best mAP {max(scores.values()):.3f}"
        axes.set_title(title.encode(errors="replace").decode(), parse_math=False)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # The cfg's name may be in any script.
            figure.savefig(picture := io.BytesIO(), format="png")
        write_bytes(self.path, outputs.marked_image(picture.getvalue()))
