"""A run's history as CSV. It is a copy of what the state holds, and is never read back."""

import logging
from collections.abc import Sequence
from pathlib import Path

from darknet_py.errors import FileError
from darknet_py.system.atomic import atomic_writer
from darknet_py.training.history import Record

log = logging.getLogger(__name__)


class HistoryFile:
    """The history's CSV file."""

    def __init__(self, path: Path) -> None:
        self._path, self._failed = path, False
        # A long run has half a million rows, which are too slow to format again at every save.
        self._settled, self._rows = bytearray(_row(Record._fields)), 0

    def write(self, records: Sequence[Record]) -> None:
        """A failure does not end the run: on Windows, a spreadsheet that shows the file also locks it."""
        if not records:
            return
        for record in records[self._rows : -1]:  # The last one may yet get its mAP.
            self._settled += _row(record)
        self._rows = len(records) - 1
        try:
            with atomic_writer(self._path) as file:
                file.write(self._settled)
                file.write(_row(records[-1]))
        except FileError as error:
            if not self._failed:
                log.warning("%s The state has the history too, and each save tries again.", error)
            self._failed = True


def _row(values: Sequence[object]) -> bytes:
    return f"{','.join('' if value is None else str(value) for value in values)}\n".encode()
