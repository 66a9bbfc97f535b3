"""One Detector, shared by threads and inherited by forked children."""

import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from darknet_py import Detector
from tests.inference import toy

FORKS = 6


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """The detector, some files and arrays, and what one thread finds in them."""
    folder = toy.write_project(tmp_path_factory.mktemp("toy"))
    # Large enough for OpenCV to use its own threads.
    pictures = [toy.picture([(index % 3, index % 4, index // 4)], cell=160) for index in range(9)]
    images = [np.ascontiguousarray(picture[..., ::-1]) for picture in pictures[:3]]
    for index, picture in enumerate(pictures[3:]):
        images.append(folder / f"{index}.{('png', 'jpg')[index % 2]}")
        Image.fromarray(picture).save(images[-1])
    detector = Detector(folder / "toy.cfg", folder / "toy.weights")
    expected = [detector.detect(image) for image in images]
    assert len({found[0] for found in expected}) == len(images)
    return detector, images, expected


def agrees(detector, images, expected):
    return list(map(detector.detect, images)) == expected == list(detector.detect_many(images))


def test_four_threads(shared):
    detector, images, expected = shared
    turns = [(images[turn:] + images[:turn], expected[turn:] + expected[:turn]) for turn in range(8)]
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda turn: agrees(detector, *turn), turns))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_children_forked_while_other_threads_detect(shared):
    done = threading.Event()

    def keep_detecting():
        while not done.is_set():
            assert agrees(*shared)

    with ThreadPoolExecutor(3) as pool:
        busy = [pool.submit(keep_detecting) for _ in range(3)]
        try:
            for _ in range(FORKS):
                child = multiprocessing.get_context("fork").Process(
                    target=lambda: os._exit(not agrees(*shared))
                )
                child.start()
                child.join(60)
                status = child.exitcode
                child.kill()
                assert status == 0
        finally:
            done.set()
    for each in busy:
        each.result()
