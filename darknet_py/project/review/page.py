"""The page of a review: one file that needs no other."""

import base64
import re
from collections import defaultdict
from collections.abc import Sequence
from hashlib import sha256
from html import escape
from pathlib import Path

import cv2
import numpy as np

from darknet_py.dataset.images import read_image
from darknet_py.dataset.samples import on_threads
from darknet_py.evaluation.marking import as_jpeg
from darknet_py.formats.outputs import Kind
from darknet_py.project.review.suspect import NamedBox, Suspect
from darknet_py.system.display import Picture
from darknet_py.system.progress import tracked

_START = '<!doctype html>\n<meta charset="utf-8"><meta name="generator" content="darknet-py review">'
PAGE_NAME = "review.html"
PAGE = Kind("the page of a review", _START.encode())

_SIDE = 320
_COLOURS = {"label": (255, 214, 0), "model": (0, 160, 255)}
_COLOUR_NAMES = {"label": "yellow", "model": "blue"}
_CONTEXT, _LEAST_SHARE = 2.0, 0.2  # A picture shows this many times its boxes, and this much of the image.
_SHARED = Path(__file__).parents[1] / "editor" / "page"  # The labelling page's files.
_FILTERS = (
    '<div id="filters" hidden><select id="kind" aria-label="Kind"></select>'
    '<select id="class" aria-label="Class"></select><span id="shown" class="quiet"></span></div>'
)


def review_page(shown: Sequence[tuple[Suspect, Path]], images: int, cut: bool = False) -> bytes:
    """Return the page for these suspects. Each comes with the file from which its image can be read."""
    ranks = defaultdict(list)
    for rank, (_, image) in enumerate(shown):
        ranks[image].append(rank)

    def cards(image: Path) -> dict[int, str]:
        pixels = _read(image)
        return {rank: _card(rank + 1, shown[rank][0], pixels) for rank in ranks[image]}

    drawn: dict[int, str] = {}
    for each in tracked("Drawing", on_threads(cards, list(ranks)), len(ranks)):
        drawn |= each
    heading = (
        f"<h1>{len(shown)} labels to look at, in {len(ranks)} of {images} images</h1>\n"
        '<p>The likeliest faults come first. <span class="label">The label</span> is solid, and '
        '<span class="model">the box of the model</span> is dashed. The model can be wrong too, '
        "and no label has been changed. <code>darknet-py label</code> mends each with one key.</p>"
    )
    if cut:
        heading += f"<p><b>The list stops at {len(shown)}.</b> Mend these, and review again for the rest.</p>"
    body = "\n".join(drawn[rank] for rank in sorted(drawn))
    return _document(f"{heading}{_FILTERS}\n<main>\n{body}\n</main>").encode(errors="backslashreplace")


def _document(body: str) -> str:
    """Put the styles and the script into the page, whose policy lets no other script run."""
    style, script = (
        "".join((_SHARED / name).read_text("utf-8") for name in names)
        for names in (("theme.css", "review.css"), ("dom.js", "review.js"))
    )
    script = re.sub(r"^(import .*|export )", "", script, flags=re.MULTILINE)
    digest = base64.b64encode(sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    return (
        f'{_START}\n<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>Labels to look at</title>\n<style>{style}</style>\n"
        f'{body}\n<script type="module">{script}</script>\n'
    )


def outlined(rank: int, suspect: Suspect, image: Path) -> Picture:
    """Draw a suspect for a notebook."""
    crop, boxes = _cropped(suspect, _read(image))
    for style, box in boxes.items():
        first, last = np.rint(box * (np.array(crop.shape[1::-1]) - 1)).astype(int).tolist()
        cv2.rectangle(crop, first, last, _COLOURS[style], 2)
    key = ", ".join(f"{style} in {_COLOUR_NAMES[style]}" for style in boxes)
    return Picture(as_jpeg(crop, 75), f"{rank}. {suspect.description}\n{Path(suspect.image).name} ({key})")


def _read(image: Path) -> np.ndarray:
    return read_image(image, at_least=(4 * _SIDE, 4 * _SIDE))


def _boxes(suspect: Suspect) -> dict[str, NamedBox]:
    return {style: each for style, each in (("label", suspect.label), ("model", suspect.detection)) if each}


def _cropped(suspect: Suspect, pixels: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return the pixels around a suspect, and its boxes' corners as fractions of that crop."""
    size = np.array(pixels.shape[1::-1])
    corners = {style: _corners(each) * size for style, each in _boxes(suspect).items()}
    low, high = (extreme(np.vstack(list(corners.values())), axis=0) for extreme in (np.min, np.max))
    extent = np.minimum(max(_CONTEXT * (high - low).max(), _LEAST_SHARE * size.max(), 1), size).astype(int)
    left, top = start = ((low + high - extent) / 2).clip(0, size - extent).astype(int)
    width, height = np.maximum(extent * _SIDE // extent.max(), 1).tolist()
    crop = cv2.resize(
        pixels[top : top + extent[1], left : left + extent[0]], (width, height), interpolation=cv2.INTER_AREA
    )
    return crop, {style: (each - start) / extent for style, each in corners.items()}


def _card(rank: int, suspect: Suspect, pixels: np.ndarray) -> str:
    crop, corners = _cropped(suspect, pixels)
    jpeg, (height, width) = base64.b64encode(as_jpeg(crop, 75)).decode(), crop.shape[:2]
    outlines = "".join(
        '<div class="{}" style="left:{:.1%};top:{:.1%};width:{:.1%};height:{:.1%}"></div>'.format(
            style, *first, *last - first
        )
        for style, (first, last) in corners.items()
    )
    rows = "".join(
        f'<p><span class="{style}">{_isolated(each.name)}'
        f"{f' {each.confidence:.0%}' if each.confidence else ''}</span> "
        f"<code>{_row(each)}</code></p>"
        for style, each in _boxes(suspect).items()
    )
    return (
        f'<article data-kind="{suspect.kind}" data-name="{escape(suspect.subject.name)}">'
        f'<figure><img alt="{escape(Path(suspect.image).name)}" width="{width}" height="{height}" '
        f'loading="lazy" src="data:image/jpeg;base64,{jpeg}">{outlines}</figure>'
        f"<h2>{rank}. {suspect.described(_isolated)} ({suspect.score:.2f})</h2>{rows}"
        f"<p><code>{escape(suspect.image)}</code></p>"
        f"<p>Mend <code>{escape(suspect.place)}</code></p></article>"
    )


def _isolated(name: str) -> str:
    """Keep a right-to-left name from reordering the words and numbers beside it."""
    return f"<bdi>{escape(name)}</bdi>"


def _row(named: NamedBox) -> str:
    """Spell a box as the row of a label file, with its class's id."""
    numbers = " ".join(f"{value:.4f}" for value in named.box)
    return numbers if named.class_id is None else f"{named.class_id} {numbers}"


def _corners(named: NamedBox) -> np.ndarray:
    centre, size = np.reshape(named.box, (2, 2))
    return np.array([centre - size / 2, centre + size / 2]).clip(0, 1)
