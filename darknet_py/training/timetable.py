"""After which iterations a run scores and saves."""

from dataclasses import dataclass

from darknet_py.formats.data import DataFile
from darknet_py.layers.net_options import NetOptions

_FEWEST_BETWEEN_SCORES = 100


@dataclass(frozen=True)
class Timetable:
    """The intervals between saves, and between scorings."""

    net: NetOptions
    numbered_every: int
    last_every: int | None
    map_every: int | None

    def next_map(self, previous: int) -> int | None:
        """``previous`` is the iteration of the latest score, or the one that the run started from."""
        if self.map_every is None:
            return None
        return min(max(previous + self.map_every, self.net.burn_in), self.net.max_batches)

    def checkpoints(self, iteration: int, averaging: bool) -> list[str]:
        """The suffixes of the weights files that are due, other than ``best``."""
        due = []
        if iteration % self.numbered_every == 0:
            due.append(str(iteration))
        if self.last_every and iteration % self.last_every == 0:
            due += ["last", "ema"] if averaging else ["last"]
        if iteration == self.net.max_batches:
            due.append("final")
        return due


def read_timetable(
    net: NetOptions,
    data: DataFile,
    save_every: int | None,
    map_images: int | None,
    numbered_every: int | None = None,
) -> Timetable:
    """``map_images`` is how many images to train on between scores; None for no scores."""
    numbered = numbered_every or data.integer("saveweights", 1000 if net.max_batches < 10000 else 10000)
    last = data.integer("savelast", 100)
    map_every = None
    if map_images is not None:
        map_every = max(map_images // net.images_per_iteration, _FEWEST_BETWEEN_SCORES)
    # Darknet leaves out "last" when the numbered files come at least as often.
    return Timetable(net, numbered, save_every or (last if last < numbered else None), map_every)
