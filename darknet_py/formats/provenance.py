"""Which images have trained a model, as a project, a run and an exported file all record it."""

import base64
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from darknet_py.errors import FileError

_DIGITS = 12  # Six bytes of a digest. Among a million images, two share them once in 500 such datasets.


@dataclass(frozen=True)
class Provenance:
    """The images that trained some weights, or any weights that they came from."""

    images: frozenset[str] = frozenset()  # The start of each one's digest.
    complete: bool = True  # False if weights of unknown origin are among the ancestors.

    def __contains__(self, digest: str) -> bool:
        return digest[:_DIGITS] in self.images

    def __or__(self, other: "Provenance") -> "Provenance":
        return Provenance(self.images | other.images, self.complete and other.complete)

    @classmethod
    def of(cls, digests: Iterable[str]) -> "Provenance":
        return cls(frozenset(digest[:_DIGITS] for digest in digests))

    def as_json(self) -> dict[str, Any]:
        packed = bytes.fromhex("".join(sorted(self.images)))
        return {"complete": self.complete, "images": base64.b64encode(packed).decode()}

    @classmethod
    def from_json(cls, value: Any, path: Path) -> "Provenance":
        try:
            digits = base64.b64decode(value["images"], validate=True).hex()
            starts = range(0, len(digits), _DIGITS)
            return cls(frozenset(digits[at : at + _DIGITS] for at in starts), value["complete"] is True)
        except (KeyError, TypeError, ValueError):
            raise FileError(path, "its list of training images is damaged. Restore the file.") from None


UNKNOWN = Provenance(complete=False)
