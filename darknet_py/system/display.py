"""How a result is shown: the same rows become text in a terminal and HTML in a notebook."""

import base64
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from html import escape
from typing import Any, NamedTuple, Self

_TEXT_STYLE = "white-space:pre-wrap;unicode-bidi:plaintext"
# These classes stop a notebook from reading the $ signs in a name as a formula.
_START = '<div class="tex2jax_ignore mathjax_ignore">'


class Table(NamedTuple):
    """Rows of text. ``sides`` has a < or a > for each column, and aligns it to the left or the right."""

    rows: Sequence[Sequence[object]]
    sides: str
    heading: bool = True  # Whether the first row names the columns.

    def lines(self) -> Iterator[str]:
        rows = [list(map(str, row)) for row in self.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            cells = zip(row, self.sides, widths, strict=True)
            yield "  ".join(f"{text:{side}{width}}" for text, side, width in cells).rstrip()

    def html(self) -> str:
        styles = [f"text-align:{'left' if side == '<' else 'right'};{_TEXT_STYLE}" for side in self.sides]
        rows = []
        for number, row in enumerate(self.rows):
            tag = "th" if self.heading and not number else "td"
            cells = zip(styles, map(_escaped, row), strict=True)
            rows.append("".join(f'<{tag} style="{style}">{text}</{tag}>' for style, text in cells))
        return f'<table style="margin:1em 0"><tr>{"</tr><tr>".join(rows)}</tr></table>'


class Picture(NamedTuple):
    """The bytes of a PNG or JPEG file, with a caption."""

    data: bytes
    caption: str = ""

    def html(self) -> str:
        kind = "png" if self.data.startswith(b"\x89PNG") else "jpeg"
        source, caption = f"data:image/{kind};base64,{base64.b64encode(self.data).decode()}", self.caption
        return (
            '<figure style="display:inline-table;margin:0 1em 1em 0;vertical-align:top">'
            f'<img alt="" src="{source}" style="max-width:min(720px,85vw)">'
            f'<figcaption style="display:table-caption;caption-side:bottom;{_TEXT_STYLE}">'
            f"{_escaped(caption)}</figcaption></figure>"
        )


Block = str | Table


class Displayed:
    """A result that has a short repr, prints as its command does, and adds pictures in a notebook.

    A subclass gives ``_brief`` and ``_blocks``. If it is a dataclass, it needs ``repr=False``.
    """

    _draw: Callable[[], Iterable[Picture]] | None = None

    def _brief(self) -> str:
        """Return the few words of the repr."""
        raise NotImplementedError

    def _blocks(self) -> Iterable[Block]:
        """Return the lines and tables to show. An empty line separates two parts."""
        raise NotImplementedError

    def _messages(self) -> Iterable[str]:
        """Return the lines that the command sends to standard error, and that are otherwise shown last."""
        return ()

    def _pictures(self) -> Iterable[Picture]:
        return self._draw() if self._draw else ()

    def illustrated(self, draw: Callable[[], Iterable[Picture]]) -> Self:
        """Attach pictures that the fields alone cannot give. ``draw`` runs only when a notebook asks."""
        object.__setattr__(self, "_draw", draw)
        return self

    def lines(self) -> Iterator[str]:
        for block in self._blocks():
            yield from block.lines() if isinstance(block, Table) else [block]

    def as_dict(self) -> dict[str, Any]:
        """Return the fields as the command's JSON has them."""
        return asdict(self)  # type: ignore[call-overload, no-any-return]

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._brief()}>"

    def __str__(self) -> str:
        return "\n".join([*self.lines(), *self._messages()])

    def _repr_html_(self) -> str:
        parts = [
            each.html() if isinstance(each, Table) else f'<div style="{_TEXT_STYLE}">{_escaped(each)}</div>'
            for each in (*self._blocks(), *self._messages())
        ]
        pictures = "".join(each.html() for each in self._pictures())
        return f'{_START}{"".join(parts)}<div style="margin-top:1em">{pictures}</div></div>'


def figure(value: float | None, digits: int) -> str:
    """Format a number for a table, with a dash for None."""
    return "-" if value is None else f"{value:.{digits}f}"


def _escaped(value: object) -> str:
    # A file name that is not UTF-8 holds surrogates, which a notebook cannot save.
    return escape(str(value).encode(errors="backslashreplace").decode())
