"""Video frames are held out in stretches, and copies are decided by their pixels."""

import cv2
import numpy as np
import pytest

from darknet_py.project.assembly.clips import stretches
from tests.project.importers.seen import noted, stems
from tests.project.importers.test_splits import labelled, scene, sides


def ground(seed, width):
    blotches = np.random.default_rng(seed).integers(0, 256, (8, width // 8, 3), np.uint8)
    return cv2.resize(blotches, (width, 64), interpolation=cv2.INTER_CUBIC)


def clip(seed, count, pan=0, name="f{:04}"):
    """A small object creeps past a camera, which moves by ``pan`` pixels in each frame."""
    wide, rng, frames = ground(seed, 64 + 8 * (pan * 300 // 8)), np.random.default_rng(seed), {}
    for index in range(count):
        pixels = np.clip(wide[:, pan * index :][:, :64] + rng.normal(0, 2, (64, 64, 3)), 0, 255).astype(
            np.uint8
        )
        pixels[28:34, index % 58 :][:, :6] = 0, 0, 255
        frames[name.format(index)] = cv2.imencode(".jpg", pixels)[1].tobytes()
    return frames


def assert_in_stretches(found, frames):
    order = [found.get(name) for name in frames]
    assert (
        0.15
        <= order.count("valid") / len(order)
        <= order.count("valid") / (len(order) - order.count(None))
        <= 0.3
    )
    assert order.count(None) < len(order) / 5
    for index, side in enumerate(order):
        assert side != "valid" or "train" not in order[max(index - 2, 0) : index + 3]


@pytest.mark.parametrize("lot", [0, 0.49, 0.51, 0.999])
def test_a_clip_of_any_length_holds_out_15_to_30_percent(lot):
    for count in [*range(20, 700), 5000, 123_456]:
        held, withheld = (sum(map(len, each)) for each in zip(*stretches(count, lot), strict=True))
        assert held / count >= 0.15 and held / (count - withheld + held) <= 0.3


@pytest.mark.parametrize(("count", "pan"), [(200, 0), (54, 0), (54, 6), (120, 3)])
@pytest.mark.parametrize("name", ["f{:04}", "{}", "clip_mp4-{}_jpg.rf.ab"])
def test_no_validation_frame_has_a_neighbour_in_training(count, pan, name, tmp_path):
    frames = clip(1, count, pan, name)
    assert_in_stretches(sides(tmp_path / "a", frames), frames)


@pytest.mark.parametrize(
    "name",
    [
        lambda n: f"{n * 2654435761 % 2**32:08x}-frame_{n}",
        lambda n: f"frame{n}_cam2_640x480",
        lambda n: f"f{n}_{40 * n}ms",
        lambda n: f"gate_{n / 5}s",
        lambda n: f"clip1.{n}",
        lambda n: f"2024-05-01T12-30-{n // 5:02}_{n % 5 * 200:03}",
    ],
    ids=["label-studio", "camera-last", "two-counts", "seconds", "dotted", "milliseconds"],
)
def test_frames_are_found_however_they_are_named(name, tmp_path):
    frames = {name(index): data for index, data in enumerate(clip(1, 54).values())}
    found = sides(tmp_path / "a", frames)
    assert_in_stretches({name: found.get(name) for name in frames}, frames)


@pytest.mark.parametrize("lengths", [[15], [9, 15], [18, 18, 18]])
def test_a_few_short_clips_give_their_last_frames(lengths, tmp_path):
    clips = [clip(seed, count, name=f"clip{seed}_{{}}") for seed, count in enumerate(lengths)]
    found = sides(tmp_path / "a", {name: data for frames in clips for name, data in frames.items()})
    for frames in clips:
        order = [found.get(name) for name in frames]
        held = order.count("valid")
        assert order == ["train"] * (len(order) - held - 2) + [None] * 2 + ["valid"] * held
        assert held / len(order) >= 0.15 and held / (len(order) - 2) <= 0.3


def test_something_that_passes_close_to_the_camera_does_not_end_a_clip(tmp_path):
    frames = clip(1, 60) | {"f0019": scene(1), "f0020": scene(2)}
    assert_in_stretches(sides(tmp_path / "a", frames), frames)


def test_numbered_pictures_on_one_background_lose_none_to_gaps(tmp_path):
    rng, pictures = np.random.default_rng(0), {}
    for index in range(60):
        pixels, (x, y) = ground(1, 64), rng.integers(0, 54, 2)
        pixels[y : y + 10, x : x + 10] = 255
        pictures[f"item_{index}"] = cv2.imencode(".jpg", pixels)[1].tobytes()
    found = list(sides(tmp_path / "a", pictures).values())
    assert len(found) == 60 and 9 <= found.count("valid") <= 18


def test_each_of_three_clips_gives_its_share_and_the_real_one_is_printed(imported):
    clips = [clip(seed, 30, name=f"clip{seed}_{{:04}}") for seed in range(3)]
    result = imported(labelled(clips[0] | clips[1] | clips[2]))
    for frames in clips:
        assert_in_stretches({name: split for split, names in stems(result).items() for name in names}, frames)
    assert noted(result, "18 (23%) are held out")


def test_short_clips_stay_whole_and_still_give_a_fair_share(tmp_path):
    frames = {name: data for seed in range(10) for name, data in clip(seed, 10, 4, f"{seed}_{{}}").items()}
    for seed in range(4):
        found = sides(tmp_path / str(seed), frames, seed=seed)
        assert all(side == found[f"{name[0]}_0"] for name, side in found.items()) and len(found) == 100
        assert 15 <= list(found.values()).count("valid") <= 30


def test_more_frames_and_other_images_move_no_frame(tmp_path):
    first = sides(tmp_path / "a", clip(1, 70))
    second = sides(
        tmp_path / "b", clip(1, 200) | clip(2, 40, name="g{}") | {f"p{n}": scene(n) for n in range(20)}
    )
    assert first.items() <= second.items()


@pytest.mark.parametrize("seed", range(3))
def test_a_second_round_keeps_the_stretches_and_their_gaps(seed, tmp_path):
    first, frames = sides(tmp_path / "a", clip(1, 66)), clip(1, 150)
    second = sides(tmp_path / "b", frames, earlier=tmp_path / "a.out", seed=seed)
    assert first.items() <= second.items()
    assert_in_stretches(second, frames)


def test_a_class_that_shows_only_in_one_stretch_stays_in_training(imported):
    result = imported(labelled(clip(1, 60)) | {"f0019.txt": "1 .5 .5 .2 .2"})
    assert "f0019" in stems(result)["train"] and stems(result)["valid"]


def test_two_videos_with_the_same_roboflow_names_are_no_copies(imported, tmp_path):
    first, second = (clip(seed, 30, name=f"frame_{{:05}}_png.rf.{seed}") for seed in (1, 2))
    own = {f"train/{name}": data for name, data in first.items()} | {
        f"valid/{name}": data for name, data in second.items()
    }
    assert [len(each) for each in imported(labelled(own)).splits.values()] == [30, 30]
    found = sides(tmp_path / "a", first | second)
    assert_in_stretches(found, first), assert_in_stretches(found, second)


def test_frames_of_one_camera_with_the_same_roboflow_name_are_no_copies(imported):
    frames = list(clip(1, 40).values())
    own = {f"train/{n}_png.rf.a": frames[n] for n in range(5)} | {
        f"valid/{n}_png.rf.b": frames[30 + n] for n in range(5)
    }
    assert [len(each) for each in imported(labelled(own)).splits.values()] == [5, 5]


def test_roboflows_augmented_copies_of_a_validation_photo_are_left_out(real, imported):
    photo = cv2.imread(str(real / "images/dog.jpg"))
    turned = cv2.warpAffine(photo, cv2.getRotationMatrix2D((384, 288), 12, 1), (768, 576))
    forms = {
        "valid/a_jpg.rf.0": photo,
        "train/a_jpg.rf.1": turned,
        "train/a_jpg.rf.2": photo[60:, 700:80:-1] // 2,
    }
    files = {name: cv2.imencode(".jpg", pixels)[1].tobytes() for name, pixels in forms.items()}
    assert stems(imported(labelled(files | {"train/a_jpg.rf.3": scene(1)})))["train"] == ["a_jpg.rf.3"]


def test_a_new_export_that_was_compressed_again_keeps_the_earlier_sides(tmp_path):
    first = sides(tmp_path / "a", {f"p{n}": scene(n) for n in range(30)})
    again = {f"{'valid' if n < 10 else 'train'}/p{n}": scene(n, quality=70) for n in range(30)}
    assert sides(tmp_path / "b", again, earlier=tmp_path / "a.out") == first
