"""Writes the cfg files of the well-known architectures: ``python scripts/write_cfgs.py``.

They keep to what hank-ai's Darknet also accepts: no key twice, no unread key, and numbers in plain digits.
"""

from collections.abc import Sequence
from pathlib import Path

CLASSES = 80
TINY_ANCHORS = "10,14, 23,27, 37,58, 81,82, 135,169, 344,319"
V3_ANCHORS = "10,13, 16,30, 33,23, 30,61, 62,45, 59,119, 116,90, 156,198, 373,326"
V4_ANCHORS = "12,16, 19,36, 40,28, 36,75, 76,55, 72,146, 142,110, 192,243, 459,401"
FASTEST_ANCHORS = "12,18, 37,49, 52,132, 115,73, 119,199, 242,238"
CIOU = {"iou_loss": "ciou", "iou_normalizer": 0.07, "nms_kind": "greedynms"}

PREAMBLE = """\
# {title}
# Written by scripts/write_cfgs.py. As it stands, it is set up for COCO's 80 classes.
#
# For your own classes, change a copy:
#   - classes= in every [yolo], and filters= just above each, to (classes + 5) x {masks};
#   - max_batches to about 2000 for each class, and steps to 80% and 90% of that.

[net]
width={size}
height={size}
channels=3

# Raise subdivisions if memory runs out.
batch={batch}
subdivisions={subdivisions}

learning_rate={rate}
momentum={momentum}
decay=0.0005
burn_in={burn_in}
max_batches={iterations}
policy=steps
steps={steps}
scales=0.1,0.1

hue=0.1
saturation=1.5
exposure=1.5
mosaic={mosaic}
"""
NET = {"size": 416, "batch": 64, "subdivisions": 1, "rate": 0.001, "momentum": 0.9, "burn_in": 1000}
NET |= {"iterations": 500200, "steps": "400000,450000", "mosaic": 0, "masks": 3}
LONG_RUN = {"rate": 0.00261, "iterations": 2000200, "steps": "1600000,1800000"}


class Cfg:
    """Each method adds layers, and returns the number of the last."""

    def __init__(self, title: str, **net: object) -> None:
        self.text = PREAMBLE.format(title=title, **{**NET, **net})
        self.last = -1
        self.activation = "leaky"

    def part(self, name: str) -> None:
        self.text += f"\n# ---- {name} ----\n"

    def add(self, section: str, **options: object) -> int:
        self.last += 1
        lines = (f"{key.rstrip('_')}={value}\n" for key, value in options.items())
        self.text += f"\n# {self.last}\n[{section}]\n{''.join(lines)}"
        return self.last

    def conv(self, filters: int, size: int = 1, stride: int = 1, activation: str = "", **more: int) -> int:
        shape = {"filters": filters, **more, "size": size, "stride": stride, "pad": 1}
        return self.add("convolutional", batch_normalize=1, **shape, activation=activation or self.activation)

    def depthwise(self, channels: int, size: int, stride: int = 1) -> int:
        return self.conv(channels, size, stride, groups=channels)

    def pool(self, size: int = 2, stride: int = 2) -> int:
        return self.add("maxpool", size=size, stride=stride)

    def upsample(self) -> int:
        return self.add("upsample", stride=2)

    def route(self, *layers: int, **options: int) -> int:
        return self.add("route", layers=",".join(map(self._reference, layers)), **options)

    def shortcut(self, layer: int) -> int:
        return self.add("shortcut", from_=self._reference(layer), activation="linear")

    def head(self, anchors: str, first: int, activation: str = "linear", **options: object) -> int:
        """A [yolo] with three anchors from ``first`` on, and the convolution that feeds it."""
        self.add("convolutional", filters=3 * (CLASSES + 5), size=1, stride=1, pad=1, activation=activation)
        mask, count = f"{first},{first + 1},{first + 2}", len(anchors.split())
        options = {"jitter": 0.3, "ignore_thresh": 0.7, **options}
        return self.add("yolo", classes=CLASSES, mask=mask, anchors=anchors, num=count, **options)

    def _reference(self, layer: int) -> str:
        back = layer - self.last - 1
        return str(back if back > -8 else layer)


def residuals(cfg: Cfg, count: int, narrow: int, wide: int) -> int:
    for _ in range(count):
        start = cfg.last
        cfg.conv(narrow)
        cfg.conv(wide, 3)
        cfg.shortcut(start)
    return cfg.last


def alternating(cfg: Cfg, filters: int, pairs: int = 2) -> int:
    """1x1 convolutions with a 3x3 of twice the width between each two."""
    for _ in range(pairs):
        cfg.conv(filters)
        cfg.conv(2 * filters, 3)
    return cfg.conv(filters)


def pyramid_pooling(cfg: Cfg, sizes: Sequence[int] = (5, 9, 13)) -> int:
    maps = [source := cfg.last]
    for size in sizes:
        if cfg.last != source:
            cfg.route(source)
        maps.insert(0, cfg.pool(size, 1))
    return cfg.route(*maps)


def join_finer(cfg: Cfg, finer: int, filters: int, project: bool = False) -> int:
    """Narrows and enlarges the current map, and joins it to a finer one, narrowed alike if ``project``."""
    cfg.conv(filters)
    enlarged = cfg.upsample()
    if not project:
        return cfg.route(enlarged, finer)
    cfg.route(finer)
    return cfg.route(cfg.conv(filters), enlarged)


def cross_stage(cfg: Cfg, filters: int, branch: int, count: int) -> int:
    start = cfg.conv(filters, 3, 2)
    bypass = cfg.conv(branch)
    cfg.route(start)
    cfg.conv(branch)
    residuals(cfg, count, filters // 2, branch)
    cfg.route(cfg.conv(branch), bypass)
    return cfg.conv(filters)


def tiny_cross_stage(cfg: Cfg, filters: int) -> int:
    """Add a cross-stage block, and return the layer that the neck reads, which is not the last."""
    start = cfg.conv(filters, 3)
    cfg.route(start, groups=2, group_id=1)
    first = cfg.conv(filters // 2, 3)
    cfg.route(cfg.conv(filters // 2, 3), first)
    merged = cfg.conv(filters)
    cfg.route(start, merged)
    cfg.pool()
    return merged


def aggregation(cfg: Cfg, filters: int) -> int:
    """YOLOv7's block: two branches, one of them tapped after each of its convolutions."""
    start, bypass = cfg.last, cfg.conv(filters // 2)
    cfg.route(start)
    cfg.route(bypass, *(cfg.conv(filters // 2, size) for size in (1, 3, 3)))
    return cfg.conv(filters)


def inverted_bottleneck(cfg: Cfg, wide: int, narrow: int, stride: int = 1) -> int:
    cfg.conv(wide)
    cfg.depthwise(wide, 3, stride)
    return cfg.conv(narrow, activation="linear")


def separable_pair(cfg: Cfg, channels: int) -> None:
    for _ in range(2):
        cfg.depthwise(channels, 5)
        cfg.conv(channels, activation="linear")


def yolov3() -> Cfg:
    cfg, stages = Cfg("YOLOv3", subdivisions=16), {}
    cfg.part("Backbone: Darknet-53")
    cfg.conv(32, 3)
    for filters, count in (64, 1), (128, 2), (256, 8), (512, 8), (1024, 4):
        cfg.conv(filters, 3, 2)
        stages[filters] = residuals(cfg, count, filters // 2, filters)
    trunk = None
    for filters, first in (512, 6), (256, 3), (128, 0):
        cfg.part(f"Head at stride {filters // 16}")
        if trunk:
            cfg.route(trunk)
            join_finer(cfg, stages[2 * filters], filters)
        trunk = alternating(cfg, filters)
        cfg.conv(2 * filters, 3)
        cfg.head(V3_ANCHORS, first, random=1)
    return cfg


def tiny_heads(cfg: Cfg, anchors: str, firsts: Sequence[int], finer: Sequence[int], **options: object) -> Cfg:
    cfg.part("Head at stride 32")
    trunk = cfg.conv(256)
    cfg.conv(512, 3)
    cfg.head(anchors, firsts[0], **options)
    for level, (first, layer) in enumerate(zip(firsts[1:], finer, strict=True)):
        cfg.part(f"Head at stride {16 >> level}")
        cfg.route(trunk)
        join_finer(cfg, layer, 128 >> level)
        trunk = cfg.conv(256 >> level, 3)
        cfg.head(anchors, first, **options)
    return cfg


def yolov3_tiny() -> Cfg:
    cfg, stages = Cfg("YOLOv3-tiny", subdivisions=2), {}
    cfg.part("Backbone")
    for filters in 16, 32, 64, 128, 256, 512:
        stages[filters] = cfg.conv(filters, 3)
        cfg.pool(2, 1 if filters == 512 else 2)
    cfg.conv(1024, 3)
    return tiny_heads(cfg, TINY_ANCHORS, (3, 0), [stages[256]], random=1)


def yolov4() -> Cfg:
    net = {"size": 608, "subdivisions": 8, "rate": 0.0013, "momentum": 0.949, "iterations": 500500}
    cfg, loss = Cfg("YOLOv4", **net, mosaic=1), {**CIOU, "iou_thresh": 0.213, "max_delta": 5}
    cfg.part("Backbone: CSPDarknet-53")
    cfg.activation = "mish"
    cfg.conv(32, 3)
    shapes = (64, 64, 1), (128, 64, 2), (256, 128, 8), (512, 256, 8), (1024, 512, 4)
    stages = {shape[0]: cross_stage(cfg, *shape) for shape in shapes}
    cfg.part("Neck: pyramid pooling, then from coarse to fine")
    cfg.activation = "leaky"
    alternating(cfg, 512, pairs=1)
    pyramid_pooling(cfg)
    neck = {512: alternating(cfg, 512, pairs=1)}
    for filters in 256, 128:
        join_finer(cfg, stages[2 * filters], filters, project=True)
        trunk = neck[filters] = alternating(cfg, filters)
    for filters, first, scale in (128, 0, 1.2), (256, 3, 1.1), (512, 6, 1.05):
        cfg.part(f"Head at stride {filters // 16}")
        if first:
            cfg.route(trunk)
            cfg.route(cfg.conv(filters, 3, 2), neck[filters])
            trunk = alternating(cfg, filters)
        cfg.conv(2 * filters, 3)
        cfg.head(V4_ANCHORS, first, scale_x_y=scale, **loss, random=int(first == 6))
    return cfg


def yolov4_tiny(title: str, three_heads: bool = False, dropblock: bool = False) -> Cfg:
    cfg, stages = Cfg(title, size=608, rate=0.00261) if three_heads else Cfg(title, **LONG_RUN), []
    cfg.part("Backbone")
    cfg.conv(32, 3, 2)
    cfg.conv(64, 3, 2)
    for filters in 64, 128, 256:
        stages.insert(0, tiny_cross_stage(cfg, filters))
        if dropblock and filters > 64:
            cfg.add("dropout", dropblock=1, dropblock_size_rel=0.3, probability=0.1)
    cfg.conv(512, 3)
    anchors, firsts = (V4_ANCHORS, (6, 3, 0)) if three_heads else (TINY_ANCHORS, (3, 1))
    return tiny_heads(cfg, anchors, firsts, stages[: len(firsts) - 1], scale_x_y=1.05, resize=1.5, **CIOU)


def yolov7_tiny() -> Cfg:
    cfg = Cfg("YOLOv7-tiny", **LONG_RUN)
    cfg.part("Backbone")
    cfg.conv(32, 3, 2)
    cfg.conv(64, 3, 2)
    stages = {64: aggregation(cfg, 64)}
    for filters in 128, 256, 512:
        cfg.pool()
        stages[filters] = aggregation(cfg, filters)
    cfg.part("Neck: pyramid pooling, then from coarse to fine and back")
    bypass = cfg.conv(256)
    cfg.route(stages[512])
    cfg.conv(256)
    pyramid_pooling(cfg)
    cfg.route(bypass, cfg.conv(256))
    neck = {256: cfg.conv(256)}
    for filters in 128, 64:
        join_finer(cfg, stages[2 * filters], filters, project=True)
        neck[filters] = aggregation(cfg, filters)
    for filters in 128, 256:
        cfg.route(cfg.conv(filters, 3, 2), neck[filters])
        neck[filters] = aggregation(cfg, filters)
    options = {"new_coords": 1, "scale_x_y": 2, "jitter": 0.1, "resize": 1.5, "objectness_smooth": 1}
    options |= {"iou_thresh": 0.2, "iou_normalizer": 0.05, "cls_normalizer": 0.5, "max_delta": 2}
    for filters, first in (64, 0), (128, 3), (256, 6):
        cfg.part(f"Head at stride {filters // 8}")
        cfg.route(neck[filters])
        cfg.conv(2 * filters, 3)
        cfg.head(V3_ANCHORS, first, "logistic", **options, iou_loss="ciou", nms_kind="diounms")
    return cfg


def yolo_fastest(title: str, width: int, dropout: float) -> Cfg:
    cfg, stages = Cfg(title, size=320, batch=32, momentum=0.949, burn_in=4000, iterations=500000), []
    cfg.part("Backbone")
    cfg.conv(8 * width, 3, 2)
    # The width and stride of a stage's first block, the stage's output, and the width and count of the rest.
    shapes = (8, 1, 4, 8, 1), (24, 2, 8, 32, 2), (32, 2, 8, 48, 2), (48, 1, 16, 96, 4)
    for entry, stride, narrow, wide, count in *shapes, (96, 2, 24, 136, 4), (136, 2, 48, 224, 5):
        inverted_bottleneck(cfg, entry * width, narrow * width, stride)
        for _ in range(count):
            start = cfg.last
            inverted_bottleneck(cfg, wide * width, narrow * width)
            cfg.add("dropout", probability=dropout)
            cfg.shortcut(start)
        stages.append(cfg.last)
    options = {"jitter": 0.15, "ignore_thresh": 0.5, "iou_thresh": 0.213, **CIOU}
    cfg.part("Head at stride 32")
    pyramid_pooling(cfg, (3, 5, 9))
    trunk = cfg.conv(96)
    separable_pair(cfg, 96)
    cfg.head(FASTEST_ANCHORS, 3, **options)
    cfg.part("Head at stride 16")
    cfg.route(trunk)
    cfg.route(cfg.upsample(), stages[-2])
    separable_pair(cfg, 96 + 24 * width)
    cfg.head(FASTEST_ANCHORS, 0, **options)
    return cfg


class YoloxCfg(Cfg):
    """Writes YOLOX as ``darknet-py import`` converts it: with no batch norm, and one anchor to a level."""

    def __init__(self, title: str, size: int, separable: bool) -> None:
        credit = "for the weights that Megvii published under the Apache-2.0 licence"
        super().__init__(f"{title}, {credit}", size=size, subdivisions=8, rate=0.0001, masks=1)
        self.separable = separable

    def conv(self, filters: int, size: int = 1, stride: int = 1, activation: str = "", **more: int) -> int:
        shape = {"filters": filters, **more, "size": size, "stride": stride, "pad": 1}
        return self.add("convolutional", **shape, activation=activation or "swish")

    def spatial(self, channels: int, filters: int, stride: int = 1) -> int:
        """A 3x3 convolution, which Nano splits into a depthwise and a pointwise one."""
        if not self.separable:
            return self.conv(filters, 3, stride)
        self.depthwise(channels, 3, stride)
        return self.conv(filters)

    def cross_stage(self, filters: int, count: int = 1, residual: bool = False) -> int:
        start, half = self.last, filters // 2
        branch = self.conv(half)
        for _ in range(count):
            self.conv(half)
            end = self.spatial(half, half)
            branch = self.shortcut(branch) if residual else end
        self.route(start)
        self.route(branch, self.conv(half))
        return self.conv(filters)

    def decoupled_head(self, filters: int, level: int) -> int:
        stem = self.conv(filters)
        self.spatial(filters, filters)
        boxes = self.spatial(filters, filters)
        self.route(stem)
        self.spatial(filters, filters)
        self.route(boxes, self.spatial(filters, filters))
        self.conv(CLASSES + 5, activation="linear")
        options = {"mask": level, "anchors": "16,16, 64,64, 256,256", "num": 3, "scale_x_y": 256}
        loss = {"jitter": 0.3, "ignore_thresh": 0.7, "iou_loss": "ciou", "iou_normalizer": 0.002}
        return self.add("yolo", classes=CLASSES, **options, **loss)


def yolox(title: str, width: int, size: int = 416, separable: bool = False) -> Cfg:
    cfg, stages, lateral = YoloxCfg(title, size, separable), {}, {}
    cfg.part("Backbone, whose first layer is Focus and its 3x3 convolution in one")
    cfg.add("convolutional", filters=width, size=6, stride=2, padding=2, activation="swish")
    for filters, count in (2 * width, 1), (4 * width, 3), (8 * width, 3):
        cfg.spatial(filters // 2, filters, 2)
        stages[filters] = cfg.cross_stage(filters, count, residual=True)
    cfg.spatial(8 * width, 16 * width, 2)
    pooled = [cfg.conv(8 * width), cfg.pool(5, 1)]
    for side in 9, 13:
        cfg.route(pooled[0])
        pooled.append(cfg.pool(side, 1))
    cfg.route(*pooled)
    cfg.conv(16 * width)
    cfg.cross_stage(16 * width)
    cfg.part("Neck, from coarse to fine")
    for filters in 8 * width, 4 * width:
        lateral[filters] = cfg.conv(filters)
        cfg.route(cfg.upsample(), stages[filters])
        trunk = cfg.cross_stage(filters)
    for level in range(3):
        cfg.part(f"Head at stride {8 << level}")
        if level:
            channels = 2 * width << level
            cfg.route(trunk)
            cfg.route(cfg.spatial(channels, channels, 2), lateral[channels])
            trunk = cfg.cross_stage(2 * channels)
        cfg.decoupled_head(4 * width, level)
    return cfg


def texts() -> dict[str, str]:
    cfgs = {
        "yolov3": yolov3(),
        "yolov3-tiny": yolov3_tiny(),
        "yolov4": yolov4(),
        "yolov4-tiny": yolov4_tiny("YOLOv4-tiny"),
        "yolov4-tiny-3l": yolov4_tiny("YOLOv4-tiny with a third head, for small objects", three_heads=True),
        "yolov4-tiny-dropblock": yolov4_tiny("YOLOv4-tiny with DropBlock", dropblock=True),
        "yolov7-tiny": yolov7_tiny(),
        "yolo-fastest-1.1": yolo_fastest("Yolo-Fastest 1.1", width=1, dropout=0.15),
        "yolo-fastest-1.1-xl": yolo_fastest("Yolo-Fastest 1.1 XL", width=2, dropout=0.2),
        "yolox-nano": yolox("YOLOX-Nano", width=16, separable=True),
        "yolox-tiny": yolox("YOLOX-Tiny", width=24),
        "yolox-s": yolox("YOLOX-s", width=32, size=640),
    }
    return {f"{name}.cfg": cfg.text for name, cfg in cfgs.items()}


if __name__ == "__main__":
    for name, text in texts().items():
        (Path(__file__).parents[1] / "cfg" / name).write_text(text, encoding="ascii", newline="\n")
