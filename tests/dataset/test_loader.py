import threading
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from darknet_py.dataset import loader
from darknet_py.dataset.augment import Augmenter
from darknet_py.dataset.loader import batches
from darknet_py.dataset.multiscale import MultiScale
from darknet_py.dataset.samples import Sample
from darknet_py.dataset.store import ImageStore
from darknet_py.errors import DarknetError
from darknet_py.net_options import NetOptions

SIZE = 64, 48
NET = NetOptions(width=64, height=48, channels=3, batch=4, max_batches=1000)
EVERYTHING = {"mosaic": True, "hue": 0.1, "saturation": 1.5, "exposure": 1.5, "blur": 5, "gaussian_noise": 9}


@pytest.fixture
def samples(tmp_path):
    """Black images, each with one rectangle in the channel that its class names."""
    made = []
    for class_id, (width, height) in enumerate([(160, 80), (80, 120), (80, 80)]):
        pixels = np.zeros((height, width, 3), np.uint8)
        pixels[height // 4 : height * 3 // 4, width // 8 : width // 2, class_id] = 255
        path = tmp_path / f"{class_id}.png"
        cv2.imwrite(str(path), pixels[..., ::-1])
        made.append(Sample(path, np.array([[class_id, 5 / 16, 0.5, 3 / 8, 0.5]], np.float32)))
    return made


def augmenter(samples, seed=0, most=8, channels=3, **options):
    head = SimpleNamespace(jitter=0.3, resize=1.5, max=most)
    return Augmenter(samples, replace(NET, **options), head, seed, ImageStore(channels))


@pytest.mark.parametrize("letter_box", [False, True])
@pytest.mark.parametrize("mosaic", [False, True])
def test_boxes_stay_on_their_objects(samples, mosaic, letter_box):
    maker = augmenter(samples, mosaic=mosaic, mosaic_bound=True, letter_box=letter_box)
    for place in range(100):
        pixels, boxes = maker.example(1, place, SIZE)
        unboxed = pixels > 200
        for class_id, x, y, w, h in boxes * [1, *SIZE, *SIZE]:
            left, top, right, bottom = (round(edge) for edge in (x - w / 2, y - h / 2, x + w / 2, y + h / 2))
            assert (
                pixels[top + 2 : max(bottom - 2, 0), left + 2 : max(right - 2, 0), int(class_id)] > 200
            ).all()
            unboxed[max(top - 1, 0) : bottom + 1, max(left - 1, 0) : right + 1, int(class_id)] = False
        # Only slivers too thin to keep may be left without a box.
        assert not cv2.erode(unboxed.astype(np.uint8), np.ones((3, 3), np.uint8), borderValue=0).any()


@pytest.mark.parametrize(
    ("options", "boxes"),
    [({}, 1), ({"mixup": 1}, 1.5), ({"cutmix": True, "mixup": 1}, 1), ({"mixup": 2}, 1)],
)
def test_mixup_joins_two_images_half_of_the_time(samples, options, boxes):
    maker = augmenter(samples, **options)
    counts = [len(maker.example(1, place, SIZE).boxes) for place in range(300)]
    assert np.mean(counts) == pytest.approx(boxes, abs=0.1)


def test_no_more_than_max_boxes_and_not_always_the_same(samples):
    crowded = Sample(samples[0].image, np.array([[n, 0.5, 0.5, 0.5, 0.5] for n in range(6)], np.float32))
    made = [augmenter([crowded], most=2, mosaic=True).example(1, place, SIZE).boxes for place in range(30)]
    assert max(map(len, made)) == 2
    assert set(np.concatenate(made)[:, 0]) == set(range(6))


@pytest.mark.parametrize("options", [EVERYTHING, {**EVERYTHING, "mosaic": False, "mixup": 1}])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_a_batch_depends_only_on_the_seed_and_the_iteration(samples, channels, options):
    def load(iterations, threads, seed=0):
        maker = augmenter(samples, seed, channels=channels, **options)
        return list(batches(maker, MultiScale(NET, 0, seed).shape, iterations, threads))

    run, (alone,), (other,) = load(range(1, 9), 4), load([6], 1), load([6], 1, seed=1)
    assert [batch.iteration for batch in run] == list(range(1, 9))
    assert (alone.images.shape, alone.images.dtype) == ((4, 48, 64, channels), np.uint8)
    assert (alone.truth.shape, alone.truth.dtype) == ((4, 8, 5), np.float32)
    np.testing.assert_array_equal(run[5].images, alone.images)
    np.testing.assert_array_equal(run[5].truth, alone.truth)
    assert len({image.tobytes() for batch in [*run, other] for image in batch.images}) == 36


def test_images_that_vanish_are_an_error_and_the_threads_end(samples):
    for sample in samples[:2]:
        sample.image.unlink()
    with pytest.raises(DarknetError, match=r"2 of its images .*[01]\.png"):
        list(batches(augmenter(samples), MultiScale(NET, 0, 0).shape, range(1, 9)))
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("loader")]


def test_the_store_keeps_what_fits_its_budget(samples):
    store = ImageStore(3, budget=160 * 80 * 3 + 100)
    first, second = (store.get(sample.image) for sample in samples[:2])
    assert store.get(samples[0].image) is first
    assert store.get(samples[1].image) is not second
    assert first.mean[:3] == pytest.approx((255 * 3 / 16, 0, 0))


def jpeg(path, orientation=1, mode="RGB", seed=0):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    pixels = np.random.default_rng(seed).integers(0, 256, (40, 56, 3), np.uint8)
    Image.fromarray(pixels).convert(mode).save(path, exif=exif)
    return path


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_an_example_is_the_same_from_the_cache_and_from_a_first_or_later_reading(samples, tmp_path, channels):
    kinds = [(1, "RGB"), (6, "RGB"), (3, "L"), (8, "CMYK")]
    photos = [Sample(jpeg(tmp_path / f"{kind[0]}.jpg", *kind), samples[0].boxes) for kind in kinds]
    cached = augmenter(photos, channels=channels, **EVERYTHING)
    reading_again = replace(cached, store=ImageStore(channels, 0))
    for place in range(12):
        first = replace(cached, store=ImageStore(channels, 0)).example(1, place, SIZE)
        for maker in cached, reading_again:
            np.testing.assert_equal(tuple(maker.example(1, place, SIZE)), tuple(first))


def test_a_jpeg_that_has_changed_is_checked_again(tmp_path):
    store, path = ImageStore(3, 0), tmp_path / "a.jpg"
    for orientation, shape in (1, (40, 56, 3)), (6, (56, 40, 3)):  # The two files have one length.
        assert store.get(jpeg(path, orientation)).pixels.shape == shape
    path.write_bytes(path.read_bytes()[:-600] + bytes(600))
    with pytest.raises(DarknetError, match="cut short or damaged"):
        store.get(path)
    path.unlink()
    with pytest.raises(DarknetError, match="no such file"):
        store.get(path)


def test_beside_a_gpu_the_loader_takes_every_core(monkeypatch):
    monkeypatch.setattr(loader, "available_cores", lambda: 48)
    assert (loader.loader_threads("cpu"), loader.loader_threads("cuda")) == (8, 48)


def test_multi_scale_sizes():
    scales = MultiScale(replace(NET, width=416, height=416), 1, seed=0)
    widths = np.array([scales.shape(iteration).width for iteration in range(1, 1001)]).reshape(100, 10)
    assert (widths == widths[:, :1]).all(), "a size lasts ten iterations"
    assert (widths[0] == 608).all() and (widths[91:] == 608).all()
    assert [shape.width for shape in scales.all_shapes()] == list(range(608, 319, -32))
    assert set(range(352, 609, 32)) <= set(widths.flat) <= set(range(320, 609, 32))
    assert {shape.images for shape in scales.all_shapes()} == {4}


def test_dynamic_minibatch_fills_the_room_of_the_largest_size():
    net = replace(NET, width=416, height=416, batch=16, subdivisions=2, dynamic_minibatch=True)
    images = {shape.width: shape.images for shape in MultiScale(net, 1, 0).all_shapes()}
    assert (images[608], images[544], images[320]) == (16, 18, 44)
    assert MultiScale(net, 0, 0).all_shapes() == [(416, 416, 16)]
