"""The page of a review: one file, with no script, that needs no other."""

import base64
from collections import defaultdict
from collections.abc import Sequence
from html import escape
from pathlib import Path

import cv2
import numpy as np

from darknet_py.dataset.images import read_image
from darknet_py.dataset.samples import on_threads
from darknet_py.formats.outputs import Kind
from darknet_py.project.review.doubts import Doubt, NamedBox, in_words, place_of
from darknet_py.system.progress import tracked

_START = '<!doctype html>\n<meta charset="utf-8"><meta name="generator" content="darknet-py review">'
PAGE = Kind("the page of a review", _START.encode())

_SIDE = 320
_CONTEXT, _LEAST_SHARE = 2.0, 0.2  # A picture shows this many times its boxes, and this much of the image.
_HEAD = """
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Labels to look at</title>
<style>
body { font: 15px/1.4 system-ui, sans-serif; margin: 1.5rem; color: #18181b; background: #fafafa }
main { display: grid; grid-template-columns: repeat(auto-fill, 320px); gap: 1.5rem }
article { content-visibility: auto; contain-intrinsic-size: auto 320px auto 440px; overflow-wrap: anywhere }
h2 { font-size: 1rem; margin: .4rem 0 0 }
p { margin: .2rem 0 }
figure { position: relative; width: fit-content; margin: 0; overflow: hidden; line-height: 0 }
figure div { position: absolute; box-sizing: border-box; border: 2px solid #ffd600; outline: 1px solid #0008 }
figure .model { border: 2px dashed #00a0ff }
span { padding: 0 .3em; background: #ffd600 }
span.model { background: #8fd5ff }
code { user-select: all; font-size: 12px }
</style>
"""


def review_page(doubts: Sequence[Doubt], images: int) -> bytes:
    ranks = defaultdict(list)
    for rank, doubt in enumerate(doubts):
        ranks[doubt.image].append(rank)

    def cards(image: str) -> dict[int, str]:
        pixels = read_image(Path(image), at_least=(4 * _SIDE, 4 * _SIDE))
        return {rank: _card(rank + 1, doubts[rank], pixels) for rank in ranks[image]}

    drawn: dict[int, str] = {}
    for each in tracked("Drawing", on_threads(cards, list(ranks)), len(ranks)):
        drawn |= each
    heading = (
        f"<h1>{len(doubts)} labels to look at, in {len(ranks)} of {images} images</h1>\n"
        "<p>The likeliest faults come first. <span>The label</span> is solid, and "
        '<span class="model">the box of the model</span> is dashed. '
        "The model can be wrong too, and no label has been changed.</p><br>"
    )
    body = "\n".join(drawn[rank] for rank in sorted(drawn))
    return f"{_START}{_HEAD}{heading}\n<main>\n{body}\n</main>\n".encode(errors="backslashreplace")


def _card(rank: int, doubt: Doubt, pixels: np.ndarray) -> str:
    boxes = {style: each for style, each in (("label", doubt.label), ("model", doubt.detection)) if each}
    size = np.array(pixels.shape[1::-1])
    corners = {style: _corners(each) * size for style, each in boxes.items()}
    low, high = (extreme(np.vstack(list(corners.values())), axis=0) for extreme in (np.min, np.max))
    extent = np.minimum(max(_CONTEXT * (high - low).max(), _LEAST_SHARE * size.max(), 1), size).astype(int)
    left, top = start = ((low + high - extent) / 2).clip(0, size - extent).astype(int)
    width, height = np.maximum(extent * _SIDE // extent.max(), 1).tolist()
    crop = cv2.resize(
        pixels[top : top + extent[1], left : left + extent[0]], (width, height), interpolation=cv2.INTER_AREA
    )
    jpeg = base64.b64encode(
        cv2.imencode(".jpg", crop[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 75])[1].data
    ).decode()
    outlines = "".join(
        '<div class="{}" style="left:{:.1%};top:{:.1%};width:{:.1%};height:{:.1%}"></div>'.format(
            style, *(first - start) / extent, *(last - first) / extent
        )
        for style, (first, last) in corners.items()
    )
    rows = "".join(
        f'<p><span class="{style}">{escape(each.name)}'
        f"{f' {each.confidence:.0%}' if each.confidence else ''}</span> "
        f"<code>{' '.join(f'{value:.4f}' for value in each.box)}</code></p>"
        for style, each in boxes.items()
    )
    return (
        f'<article><figure><img alt="{escape(Path(doubt.image).name)}" width="{width}" height="{height}" '
        f'loading="lazy" src="data:image/jpeg;base64,{jpeg}">{outlines}</figure>'
        f"<h2>{rank}. {escape(in_words(doubt))} ({doubt.score:.2f})</h2>{rows}"
        f"<p><code>{escape(doubt.image)}</code></p>"
        f"<p>Mend <code>{escape(place_of(doubt))}</code></p></article>"
    )


def _corners(named: NamedBox) -> np.ndarray:
    centre, size = np.reshape(named.box, (2, 2))
    return np.array([centre - size / 2, centre + size / 2]).clip(0, 1)
