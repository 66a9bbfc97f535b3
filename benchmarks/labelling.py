"""Times the labelling page in headless Chromium, on generated images.

    python -m benchmarks.labelling [--images 50000]

It needs the dev extra, chromium and chromedriver. The images are hard links to a few files, so they take
little room. Headless Chromium paints without a GPU.
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, sleep

import cv2
import numpy as np
from selenium.webdriver import Chrome

from darknet_py.dataset.shapes import OUTLINES, draw_picture
from tests.browser import chromium
from tests.project.editor.driving import Page

DISTINCT, STEPS, MOVES = 100, 40, 120

# Each gives its result in milliseconds. A frame has been painted once the one after it begins.
NEXT_IMAGE = """
const [done] = arguments, name = document.getElementById("name"), start = performance.now();
const watch = new MutationObserver(() => {
  watch.disconnect();
  requestAnimationFrame(() => done(performance.now() - start));
});
watch.observe(name, {childList: true});
document.body.dispatchEvent(new KeyboardEvent("keydown", {key: "d", code: "KeyD", bubbles: true}));
"""
FRAMES_OF_A_DRAG = """
const [x, y, moves, done] = arguments, gaps = [];
const frame = () => new Promise(requestAnimationFrame);
let last = await frame();
for (let move = 1; move <= moves; move++) {
  const place = {clientX: x + move, clientY: y + move / 2, pointerId: 1};
  document.getElementById("stage").dispatchEvent(new PointerEvent("pointermove", place));
  const now = await frame();
  gaps.push(now - last);
  last = now;
}
done(gaps);
"""


def write_labels(path: Path, boxes: np.ndarray) -> None:
    np.savetxt(path, boxes, "%d %.6f %.6f %.6f %.6f")


def write_frames(folder: Path, count: int) -> None:
    """Write images of 1280x720, of which every second one has labels."""
    folder.mkdir()
    (folder / "classes.txt").write_text("\n".join(OUTLINES))
    rng = np.random.default_rng(0)
    for number in range(count):
        image, first = folder / f"{number}.jpg", folder / f"{number % DISTINCT}.jpg"
        if number < DISTINCT:
            pixels, boxes = draw_picture(rng)
            cv2.imwrite(str(image), cv2.resize(pixels, (1280, 720)))
            if number % 2:
                write_labels(image.with_suffix(".txt"), boxes)
        else:
            for suffix in (".jpg", ".txt")[: 1 + number % 2]:
                os.link(first.with_suffix(suffix), image.with_suffix(suffix))


def write_crowd(folder: Path) -> None:
    """Write a photo of 12 megapixels, with 500 boxes of which the first is in the middle."""
    folder.mkdir()
    rng = np.random.default_rng(0)
    cv2.imwrite(str(folder / "crowd.jpg"), cv2.resize(draw_picture(rng)[0], (4000, 3000)))
    boxes = rng.uniform([0, 0.05, 0.05, 0.02, 0.02], [4, 0.95, 0.95, 0.08, 0.08], (500, 5))
    boxes[0, 1:3] = 0.5
    write_labels(folder / "crowd.txt", boxes)


@contextmanager
def served(folder: Path) -> Iterator[str]:
    command = [sys.executable, "-m", "darknet_py", "label", str(folder)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            assert server.stdout
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()


def spread(times: list[float]) -> str:
    return "median {:.0f} ms, 95th percentile {:.0f} ms".format(*np.percentile(times, [50, 95]))


def time_browsing(browser: Chrome, folder: Path) -> None:
    began = perf_counter()
    with served(folder) as address:
        print(f"From the command to its address: {perf_counter() - began:.2f} s")
        began = perf_counter()
        Page(browser, address).frame()
        print(f"From the address to the first image: {perf_counter() - began:.2f} s")
        times = []
        for _ in range(STEPS):
            sleep(0.25)
            times.append(browser.execute_async_script(NEXT_IMAGE))
        print(f"The next image, while the dataset is still being read: {spread(times)}")


def time_dragging(browser: Chrome, folder: Path) -> None:
    with served(folder) as address:
        page, stage = Page(browser, address), browser.find_element("id", "stage").rect
        x, y = stage["x"] + stage["width"] / 2, stage["y"] + stage["height"] / 2
        for what, button in ("Dragging a box", "left"), ("Panning", "right"):
            page.mouse("Pressed", (x, y), button=button)
            gaps = browser.execute_async_script(FRAMES_OF_A_DRAG, x, y, MOVES)
            page.mouse("Released", (x + MOVES, y + MOVES / 2), button=button)
            page.saved()
            print(f"{what}, from frame to frame: {spread(gaps)}")
    assert list(folder.glob(".*/copies/*/crowd.txt")), "the drag moved no box"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--images", type=int, default=50_000)
    count = parser.parse_args().images
    with TemporaryDirectory() as scratch, chromium() as browser:
        write_frames(frames := Path(scratch, "frames"), count)
        write_crowd(crowd := Path(scratch, "crowd"))
        time_browsing(browser, frames)
        time_dragging(browser, crowd)


if __name__ == "__main__":
    main()
