"""Cfg files as people bring them: each is read as the clean one, warned of, or refused with its cause."""

import re

import numpy as np
import pytest

from darknet_py import DarknetError, Network
from darknet_py.formats.shipped import shipped
from darknet_py.layers.architecture import Architecture
from tests.networks import cfg_text, write_cfg

CLEAN = cfg_text("bn | maxpool stride=2 | route layers=-1,1 | head")


def meaning(path):
    architecture = Architecture.load(path)
    architecture.check_trainable()
    return architecture.net, [(node.layer, node.sources) for node in architecture.nodes]


def check_as_clean(text, tmp_path, encoding="utf-8"):
    (tmp_path / "clean.cfg").write_text(CLEAN)
    (tmp_path / "other.cfg").write_bytes(text.encode(encoding))
    assert text != CLEAN and meaning(tmp_path / "other.cfg") == meaning(tmp_path / "clean.cfg")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n", "\r\n"),
        ("\n", "\r"),
        ("\n", " \t\n\n  "),
        ("\n", " # a note, with=signs\n"),
        ("\n", " ; a note\n; another\n"),
        ("\n", " // a note\n// another\n"),
        ("=", " =\t"),
        (",", " ,  "),
        ("3,4", "3,4,"),
        ("[net]", "\ufeff[ Network ]"),
        ("[conv]", "[convolutional]"),
        ("activation=leaky", "Activation=LEAKY"),
        ("0.01", "1e-2"),
        ("0.01", ".01f"),
        ("batch=2", "batch=2\nbatch=2\nangle=7\nloss_scale=8\ntrack=0"),
        ("layers=", "stream=0\nwait_stream=1\nlayers="),
        ("size=3", "size=3\nxnor=0"),
    ],
)
def test_harmless_variations(old, new, tmp_path, caplog):
    check_as_clean(CLEAN.replace(old, new), tmp_path)
    assert not caplog.records


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_notepads_encodings(encoding, tmp_path):
    check_as_clean(f"# Réseau du café\n{CLEAN}", tmp_path, encoding)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "size=3",
            "size=3\nbatch_normalise=1",
            r"other.cfg:11: batch_normalise=1 .* Did you mean batch_normalize\?",
        ),
        ("batch=2", "batch=2\nbatch=64", r":6: batch is set twice. As in Darknet, line 5 wins"),
        ("batch=2", "batch=2\nsubdivisions=", r":6: subdivisions has no value"),
        ("batch=2", "Training\nbatch=2", r":5: 'Training' is neither .* skipped"),
        ("3,4", "3  4", r"anchors=3  4 lacks a comma"),
        ("-1,1", "-1 1", r"layers=-1 1 lacks a comma"),
        ("[conv]", "[conv]\ncolour=1", r":9: colour=1 is not a key .*\(2 times; also at line 20\)"),
    ],
)
def test_one_warning(old, new, message, tmp_path, caplog):
    check_as_clean(CLEAN.replace(old, new), tmp_path)
    assert len(caplog.messages) == 1 and re.search(message, caplog.messages[0])


@pytest.mark.parametrize(
    ("layers", "default"),
    [
        ("logits | region classes=2 nms_kind=diounms", ("nms_kind", "default")),
        ("local_avgpool antialiasing=1", ("antialiasing", 0)),
        ("batchnorm dontloadscales=1", ("dontloadscales", False)),
    ],
)
def test_a_key_that_darknet_does_not_read_there_has_no_effect(layers, default, tmp_path, caplog):
    key, value = default
    assert getattr(Architecture.load(write_cfg(tmp_path, layers)).nodes[-1].layer, key) == value
    assert "has no effect" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("classes=3\n", ":1: a cfg starts with"),
        ("[conv]\n[net]\n", r":1: \[conv\] comes first"),
        ("[net]\nwidth=8\n", "has 0 layers"),
        ("[net]\n[max]\n", r"(?s)3 problems.*needs a line width="),
        (CLEAN.replace("[yolo]", "[yolo"), r"'\[yolo' is neither"),
        (CLEAN.replace("size=3", "size 3"), "'size 3' is neither"),
        (CLEAN.replace("0.01", "0,01"), "Write decimals with a point"),
        (CLEAN.replace("width=8", "width=8px"), ":2: width=8px cannot be read"),
        (CLEAN.replace("width=8", "width=" + "9" * 100_000 + "x"), r"9{40}\.\.\. cannot be read"),
        (CLEAN + "[net]\n", "only one, at its start"),
    ],
    ids=lambda value: value[-20:],
)
def test_malformed_text(text, message, tmp_path):
    (tmp_path / "net.cfg").write_text(text)
    with pytest.raises(DarknetError, match=message):
        meaning(tmp_path / "net.cfg")


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ("convolutonal", r":8: \[convolutonal\] is not a known layer. Did you mean convolutional\?"),
        ("plain activation=leeky", r":12: activation=leeky is unknown. Did you mean leaky\?"),
        (
            "logits filters=255 | yolo classes=3 mask=0,1,2",
            r":9: filters=255 .* 3 classes and 3 masks need 24. Set filters=24",
        ),
        ("plain | maxpool | yolo", "needs 7 input channels .* It gets 4"),
        ("conv filters=2000000000", "filters=2000000000 is out of range: it must be at most 1048576"),
        ("conv filters=1000000 | conv filters=1000000", "limit of 2,147,483,647 weights"),
        ("upsample stride=4096", "limit of 2,147,483,647 values"),
        ("conv filters=2.5", "whole number"),
        ("conv filters=1e3", "plain digits, such as 1000"),
        ("conv stride=0", "at least 1"),
        ("conv filters=4 groups=2", "must divide both"),
        ("plain | route", "needs a line layers="),
        ("plain | route layers=1", "names layer 1, but this is layer 1"),
        ("plain | shortcut from=-2", "names layer -1"),
        ("plain | route layers=0 groups=3", "does not divide"),
        ("plain | route layers=0 groups=2 group_id=2", "the first group is 0"),
        ("plain | upsample | route layers=0,1", "joins maps of different sizes: 8x8x4, 16x16x4"),
        ("plain | plain filters=2 | sam from=0", "must be 8x8x4, not 8x8x2"),
        ("plain | plain size=1 share_index=0 filters=2", "must name a convolution with the same"),
        ("reorg stride=2", "multiple of 4 channels"),
        ("plain filters=8 | reorg3d stride=2 reverse=1", "multiple of 16 channels"),
        ("maxpool size=2 padding=4", "windows with no input"),
        ("logits | yolo mask=1", "needs anchor 1"),
        *((name, rf"\[{name}\] is not supported: ") for name in ("lstm", "detection", "softmax", "implicit")),
        *((name, rf"\[{name}\] is not supported: ") for name in ("empty", "activation", "contrastive")),
        *((f"conv {key}=1", f"{key}=1 is not supported: ") for key in ("xnor", "binary", "cbn", "coordconv")),
        ("maxpool maxpool_zero_nonmax=1", "is not supported"),
        ("logits | region classes=2 tree=9k.tree", "tree=9k.tree is not supported"),
    ],
)
def test_refused_layers(layers, message, tmp_path):
    with pytest.raises(DarknetError, match=message):
        Network(write_cfg(tmp_path, layers), device="reference")


@pytest.mark.parametrize(
    ("layers", "net", "message"),
    [
        ("head", {"learning_rate": "fast"}, "learning_rate=fast cannot be read"),
        ("head", {"policy": "stpes"}, "Did you mean steps"),
        ("head", {"policy": "random"}, "policy=random is not supported"),
        ("head", {"policy": "steps", "steps": "5,9", "scales": ".1"}, "2 steps and 1 scales"),
        ("head", {"subdivisions": 4}, "more than batch=2"),
        ("head", {"subdivisions": 0}, "at least 1"),
        (
            "head",
            {"subdivisions": 2, "sequential_subdivisions": 1},
            "sequential_subdivisions=1 is not supported",
        ),
        ("head", {"nesterov": 1, "adam": 1}, "does not combine"),
        *(
            ("head", {key: 2}, f"{key}=2 is not supported")
            for key in ("track", "time_steps", "adversarial_lr")
        ),
        *((f"plain {key}=1 | head", {}, f"{key}=1 is not supported") for key in ("grad_centr", "rotate")),
        ("bn batch_normalize=2 | head", {}, "it means cbn=1"),
        ("bn stopbackward=yes | head", {}, "not a number"),
        ("dropout probability=1 | head", {}, "would drop every value"),
        ("dropout mask_stride=1,1 | head", {}, "needs three values"),
        ("dropout dropblock=1 mask_stride=0,1,1 | head", {}, "among channels only"),
        ("head iou_loss=eiou", {}, "iou_loss=eiou is unknown"),
        ("head counters_per_class=1,2,3", {}, "one count for each of the 2 classes"),
        ("head anchors=0,3", {}, "has a side of 0"),
        ("head map=missing.map", {}, r"net.cfg:\d+: map=missing.map names no file"),
        ("head map=bad.map", {}, r"bad.map:2: '7' is not a class from 0 to 1"),
    ],
)
def test_what_only_training_reads_stops_only_training(layers, net, message, tmp_path):
    (tmp_path / "bad.map").write_text("0\n7\n")
    cfg = write_cfg(tmp_path, layers, **net)
    assert np.isfinite(Network(cfg, device="reference").forward(np.ones((1, 3, 8, 8)))[0]).all()
    with pytest.raises(DarknetError, match=message):
        Architecture.load(cfg).check_trainable()


def test_too_many_subdivisions_never_enlarge_the_batch(tmp_path):
    assert Architecture.load(write_cfg(tmp_path, "head", subdivisions=10**6)).net.images_per_iteration == 2


def test_all_problems_come_together(tmp_path):
    with pytest.raises(DarknetError, match=r"(?s)3 problems.*size=x.*\[gru\].*classes=0"):
        Architecture.load(write_cfg(tmp_path, "plain size=x | gru | head classes=0"))


def test_heads_must_agree_on_the_classes(tmp_path):
    with pytest.raises(DarknetError, match="classes=2 differs from classes=3 of the last head"):
        meaning(write_cfg(tmp_path, "head | logits filters=8 | yolo classes=3"))


@pytest.mark.parametrize("sides", [["width"], ["height"], ["width", "height"]])
def test_a_size_that_does_not_fit_gets_the_nearest_that_do(sides, tmp_path):
    text = (shipped("cfg") / "yolov4-tiny.cfg").read_text()
    (tmp_path / "net.cfg").write_text(re.sub(f"({'|'.join(sides)})=416", r"\1=300", text))
    with pytest.raises(DarknetError) as refusal:
        Architecture.load(tmp_path / "net.cfg")
    assert re.findall(r"(\w+)=300 does not fit .* are 288 and 320", str(refusal.value)) == sides


def test_anchors_that_disagree_with_num_are_used_as_listed(tmp_path, caplog):
    head = Architecture.load(write_cfg(tmp_path, "head anchors=1,2,3,4,5,6 num=2 mask=2")).head
    assert head.anchor_sizes[head.slots].tolist() == [5, 6]
    assert "num=2 but there are 6 numbers" in caplog.text
