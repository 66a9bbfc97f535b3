"""Training images from a few options, for the tests of augmentation."""

from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np

from darknet_py.dataset.augment import Augmenter
from darknet_py.dataset.loader import Loader
from darknet_py.dataset.multiscale import MultiScale
from darknet_py.dataset.samples import Sample
from darknet_py.layers.net_options import NetOptions
from darknet_py.plan.budget import Need
from darknet_py.runtime.devices import open_backend

NET = NetOptions(width=64, height=48, channels=3, batch=4, max_batches=1000)
ROOMY = Need(2**30)


def sample_of(path, rgb, boxes):
    cv2.imwrite(str(path), rgb[..., ::-1])
    return Sample(path, rgb.shape[1::-1], np.array(boxes, np.float32).reshape(-1, 5))


def augmenter(samples, seed=0, most=8, jitter=0.3, resize=1.5, **options):
    head = SimpleNamespace(jitter=jitter, resize=resize, max=most)
    return Augmenter(samples, head, MultiScale(replace(NET, **options), 0, seed))


def rendered(maker, iteration=1, device="cpu", cache=ROOMY):
    """The images and the truth of a whole batch."""
    backend = open_backend(device)
    (batch,) = Loader(maker, backend, cache).batches([iteration])
    firsts = range(0, len(batch.images), batch.images.mini_batch.batch)
    return np.concatenate([backend.render(batch.images, first) for first in firsts]), batch.truth
