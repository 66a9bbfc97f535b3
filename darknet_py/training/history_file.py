"""A run's history as CSV. It is a copy of what the state holds, and is never read back."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from darknet_py.errors import FileError
from darknet_py.system.atomic import atomic_writer
from darknet_py.training.history import Record

log = logging.getLogger(__name__)


class HistoryFile:
    def __init__(self, path: Path) -> None:
        self._path, self._failed = path, False
        self._rows = self._settled = 0  # The rows that cannot change, and their bytes with the heading's.
        self._stamp: tuple[int, int] | None = None  # Of the file as it was left.

    def write(self, records: Sequence[Record]) -> None:
        """Write the records, or warn if that fails.

        On Windows, a spreadsheet that shows the file locks it.
        """
        if not records:
            return
        try:
            if not self._extended(records):
                with atomic_writer(self._path) as file:
                    file.write(_row(Record._fields))
                    self._write_rows(file, records, 0)
                self._stamp = self._current_stamp()
        except FileError as error:
            if not self._failed:
                log.warning("%s The state has the history too, and each save tries again.", error)
            self._failed, self._stamp = True, None

    def _extended(self, records: Sequence[Record]) -> bool:
        """Append the new rows, and return whether that worked.

        A long run has too many to rewrite each time.
        """
        if not self._stamp or self._stamp != self._current_stamp():
            return False
        try:
            with self._path.open("r+b") as file:
                file.seek(self._settled)
                self._write_rows(file, records, self._rows)
        except OSError:
            return False
        self._stamp = self._current_stamp()
        return True

    def _write_rows(self, file: BinaryIO, records: Sequence[Record], first: int) -> None:
        file.write(b"".join(map(_row, records[first:-1])))
        self._rows, self._settled = len(records) - 1, file.tell()
        file.write(_row(records[-1]))  # It may yet get its mAP.

    def _current_stamp(self) -> tuple[int, int] | None:
        with suppress(OSError):
            return (status := self._path.stat()).st_size, status.st_mtime_ns
        return None


def _row(values: Sequence[object]) -> bytes:
    return f"{','.join('' if value is None else str(value) for value in values)}\n".encode()
