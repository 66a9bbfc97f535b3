import threading
from dataclasses import replace

import cv2
import numpy as np
import pytest

from darknet_py.dataset import loader
from darknet_py.dataset.images import read_image
from darknet_py.dataset.loader import Loader
from darknet_py.dataset.multiscale import MultiScale
from darknet_py.dataset.resize import resize_image
from darknet_py.dataset.samples import Sample
from darknet_py.dataset.sources import Sources
from darknet_py.errors import DarknetError
from darknet_py.plan.budget import Need
from darknet_py.runtime.devices import open_backend
from tests.dataset.rendering import NET, ROOMY, augmenter, rendered, sample_of

SIZE = 64, 48
EVERYTHING = {"mosaic": True, "hue": 0.1, "saturation": 1.5, "exposure": 1.5, "blur": 5, "gaussian_noise": 9}
MIXUP = EVERYTHING | {"mosaic": False, "mixup": 1}


@pytest.fixture(params=[1, 8], ids=["small", "shrunk"])
def samples(request, tmp_path):
    """Black images, each with one rectangle in the channel that its class names."""
    made = []
    for class_id, (width, height) in enumerate(request.param * np.array([(160, 80), (80, 120), (80, 80)])):
        pixels = np.zeros((height, width, 3), np.uint8)
        pixels[height // 4 : height * 3 // 4, width // 8 : width // 2, class_id] = 255
        made.append(sample_of(tmp_path / f"{class_id}.png", pixels, [[class_id, 5 / 16, 0.5, 3 / 8, 0.5]]))
    return made


@pytest.fixture
def photos(tmp_path):
    rng = np.random.default_rng(0)
    sizes = [(40, 56), (500, 700), (90, 31), (64, 64)]
    return [
        sample_of(
            tmp_path / f"{n}.jpg", rng.integers(0, 256, (*size, 3), np.uint8), [[0, 0.5, 0.5, 0.6, 0.7]]
        )
        for n, size in enumerate(sizes)
    ]


@pytest.mark.parametrize("letter_box", [False, True])
@pytest.mark.parametrize("mosaic", [False, True])
def test_boxes_stay_on_their_objects(samples, mosaic, letter_box):
    maker = augmenter(samples, batch=100, mosaic=mosaic, mosaic_bound=True, letter_box=letter_box)
    for pixels, truth in zip(*rendered(maker), strict=True):
        unboxed = pixels > 200
        for class_id, x, y, w, h in truth[truth.any(1)] * [1, *SIZE, *SIZE]:
            left, top, right, bottom = (round(edge) for edge in (x - w / 2, y - h / 2, x + w / 2, y + h / 2))
            assert (
                pixels[top + 2 : max(bottom - 2, 0), left + 2 : max(right - 2, 0), int(class_id)] > 200
            ).all()
            unboxed[max(top - 1, 0) : bottom + 1, max(left - 1, 0) : right + 1, int(class_id)] = False
        # Only slivers too thin to keep may be left without a box.
        assert not cv2.erode(unboxed.astype(np.uint8), np.ones((3, 3), np.uint8), borderValue=0).any()


@pytest.mark.parametrize(
    ("options", "pieces"),
    [
        ({}, 1),
        ({"mixup": 1}, 1.5),
        ({"cutmix": True, "mixup": 1}, 1),
        ({"mixup": 2}, 1),
        ({"mixup": 3}, 2.5),
        ({"mosaic": True, "mixup": 1}, 2.5),
    ],
)
def test_half_of_the_images_are_mixed(photos, options, pieces):
    used = augmenter(photos, batch=3000, **options).draw(1).pieces["count"].all(2)
    assert used.sum(1).mean() == pytest.approx(pieces, abs=0.1)


def test_mixup_is_the_mean_of_two_images(tmp_path):
    flat = [sample_of(tmp_path / f"{n}.png", np.full((9, 9, 3), n, np.uint8), []) for n in (20, 200)]
    assert set(rendered(augmenter(flat, batch=40, mixup=1))[0].flat) == {20, 110, 200}


def test_no_more_than_max_boxes_and_not_always_the_same(photos):
    crowded = replace(photos[0], boxes=np.array([[n, 0.5, 0.5, 0.5, 0.5] for n in range(6)], np.float32))
    truth = augmenter([crowded], most=2, batch=3000).draw(1).truth
    assert truth.shape == (3000, 2, 5) and (truth[:, 0, 0] != truth[:, 1, 0]).all()
    np.testing.assert_allclose(np.bincount(truth[:, 0, 0].astype(int)), 500, rtol=0.15)


def test_an_image_depends_only_on_the_seed_the_iteration_and_its_place(photos):
    maker, backend = augmenter(photos, **EVERYTHING), open_backend("cpu")
    run = list(Loader(maker, backend, ROOMY, threads=4).batches(range(1, 9)))
    images, truth = rendered(augmenter(photos, batch=7, **EVERYTHING), 6)
    assert [batch.iteration for batch in run] == list(range(1, 9))
    np.testing.assert_array_equal(backend.render(run[5].images), images[:4])
    np.testing.assert_array_equal(run[5].truth, truth[:4])
    batches = [backend.render(batch.images) for batch in run]
    batches.append(rendered(augmenter(photos, seed=1, **EVERYTHING), 6)[0])
    assert len({image.tobytes() for batch in batches for image in batch}) == 36


@pytest.mark.parametrize("options", [EVERYTHING, MIXUP], ids=["mosaic", "mixup"])
@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("device", ["cpu", "emulator"])
def test_the_bytes_are_the_same_on_every_device_and_wherever_the_sources_are(
    photos, device, channels, options
):
    if device == "emulator":
        pytest.importorskip("numba_cuda")
    maker = augmenter(photos, channels=channels, width=32, height=24, batch=8, subdivisions=2, **options)
    expected = rendered(maker, device="reference")[0]
    assert (expected.shape, expected.dtype) == ((8, 24, 32, channels), np.uint8)
    first, second = (4 * maker.sources.words[:2]).tolist()
    for cache in ROOMY, Need(first, second), Need():
        np.testing.assert_array_equal(rendered(maker, device=device, cache=cache)[0], expected)


@pytest.mark.parametrize(("on_device", "on_host"), [(4, 0), (1, 2), (0, 0)])
def test_what_fits_is_decoded_once(photos, monkeypatch, on_device, on_host):
    decoded, decode, maker = [], Sources.decode, augmenter(photos, batch=16)
    monkeypatch.setattr(Sources, "decode", lambda self, n: decoded.append(n) or decode(self, n))
    sizes = 4 * maker.sources.words
    cache = Need(sizes[:on_device].sum(), sizes[on_device:][:on_host].sum())
    list(Loader(maker, open_backend("cpu"), cache, threads=1).batches(range(1, 5)))
    assert (np.bincount(decoded) == 1).tolist() == [n < on_device + on_host for n in range(4)]


def test_a_large_photo_is_held_at_the_size_that_can_be_seen():
    sizes = (4000, 3000), (640, 480), (4000, 100), (1300, 1300)
    samples = [Sample(f"{n}.jpg", size, np.zeros((0, 5))) for n, size in enumerate(sizes)]
    held = augmenter(samples, jitter=0.25, resize=1, width=416, height=320).sources.held
    assert held.tolist() == [[832, 640], [640, 480], [832, 100], [832, 640]]


def test_a_rank_reads_only_the_sources_of_its_subdivisions(photos):
    many = [replace(photos[0], image=photos[0].image.with_stem(f"copy {n}")) for n in range(200)]
    maker = augmenter(many, subdivisions=2)
    for source in maker.draw(1).pieces["source"][2:, 0]:
        many[source].image.write_bytes(photos[0].image.read_bytes())
    images = Loader(maker, open_backend("cpu"), ROOMY, part=range(1, 2))
    list(images.batches([1]))
    assert images.store.uploaded.sum() == 2 and not images.store.lost


@pytest.mark.parametrize("cache", [ROOMY, Need()], ids=["kept", "sent"])
def test_a_lost_image_is_replaced_and_nothing_else_changes(photos, caplog, cache):
    maker = augmenter(photos, batch=24)
    before, lost = rendered(maker)[0], maker.draw(1).pieces["source"][:, 0] == 2
    photos[2].image.unlink()
    after = rendered(maker, cache=cache)[0]
    assert lost.any() and ((before != after).any((1, 2, 3)) == lost).all()
    assert ["2.jpg" in message and "goes on" in message for message in caplog.messages] == [True]


def test_images_that_vanish_are_an_error_and_the_threads_end(photos):
    for sample in photos[:2]:
        sample.image.unlink()
    with pytest.raises(DarknetError, match=r"2 of its images .*[01]\.jpg"):
        list(Loader(augmenter(photos), open_backend("cpu"), ROOMY).batches(range(1, 9)))
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("loader")]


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


def test_training_and_detection_place_an_object_within_half_a_pixel_of_each_other(samples):
    places = np.indices(SIZE[::-1])[::-1] + 0.5
    for kind, sample in enumerate(samples):
        trained = rendered(augmenter([sample], jitter=0, resize=1, flip=False))[0][0]
        for pixels in trained, resize_image(read_image(sample.image), *SIZE):
            centre = (places * pixels[..., kind]).sum(axis=(1, 2)) / pixels[..., kind].sum()
            assert centre == pytest.approx(sample.boxes[0, 1:3] * SIZE, abs=0.5)


def test_tiles_show_small_objects_at_their_own_size_and_most_have_one(tmp_path):
    pixels = np.zeros((600, 800, 3), np.uint8)
    pixels[300:310, 200:212] = 255
    sample = sample_of(tmp_path / "a.png", pixels, [[0, 206 / 800, 305 / 600, 12 / 800, 10 / 600]])
    images, truth = rendered(augmenter([sample], jitter=0, resize=1, batch=100, tile=True))
    areas = (truth[:, 0, 3:] * SIZE).prod(axis=1)
    assert areas == pytest.approx(images[..., 0].sum(axis=(1, 2)) / 255, abs=0.01)
    assert 0.6 < (areas > 0).mean() < 0.95 and np.median(areas[areas > 0]) == pytest.approx(120)


def test_shuffle_shows_each_image_once_in_a_pass_and_mosaic_closes(photos):
    maker = augmenter(photos, shuffle=True, mosaic=True, close_mosaic=0.2)
    pieces = [maker.draw(iteration).pieces for iteration in range(790, 812)]
    assert all(sorted(each["source"][:, 0]) == [0, 1, 2, 3] for each in pieces)
    assert any(each["count"][:, 1:].any() for each in pieces[:11])
    assert not any(each["count"][:, 1:].any() for each in pieces[11:])
