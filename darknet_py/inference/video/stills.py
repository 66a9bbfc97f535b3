"""Reads image files as the frames of a video."""

from collections import deque
from collections.abc import Callable, Generator
from itertools import islice

from darknet_py.errors import FileError
from darknet_py.inference.feeds import Stills
from darknet_py.inference.predictor import Predictor, Prepared, reading_pool

_READ_AHEAD = 8  # Two batches.


class StillsVideo:
    """A ``Video`` whose frames are files. Those that do not fit are left out, and raise at the end."""

    live, dropped, pixel_aspect = False, 0, 1.0

    def __init__(self, source: Stills, predictor: Predictor) -> None:
        self.source, self._predictor = source, predictor
        self.rate, self.expected = source.rate, len(source.files)

    def frames(self, stopped: Callable[[], bool]) -> Generator[tuple[int, Prepared]]:
        pool, size, problems = reading_pool(), None, []
        started = (pool.submit(self._predictor.prepare, file) for file in self.source.files)
        try:
            waiting = deque(islice(started, _READ_AHEAD))
            for index, file in enumerate(self.source.files):
                if stopped():
                    break
                waiting.extend(islice(started, 1))
                try:
                    frame = waiting.popleft().result()
                except FileError as error:
                    problems.append(str(error))
                    continue
                if (size := size or frame.size) == frame.size:
                    yield index + 1, frame._replace(seconds=round(index / self.rate, 3))
                else:
                    sizes = ["{}x{}".format(*each) for each in (frame.size, size)]
                    problems.append(f"{file} is {sizes[0]}, but the first is {sizes[1]}. Move it away.")
        finally:
            pool.shutdown(cancel_futures=True)
        if problems:
            raise FileError(str(self.source), f"left out {len(problems)} of its frames. {problems[0]}")
