"""Small graphs in the shape of YOLOX, and their predictions as ONNX Runtime gives them."""

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

STRIDES = 4, 8
MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
FOCUS = (0, 0), (1, 0), (0, 1), (1, 1)


class Graph:
    """A YOLOX with two levels. The options are the ways in which exports differ."""

    def __init__(
        self,
        classes=3,
        size=(48, 32),
        batch=1,
        opset=11,
        activation="silu",
        focus="slices",
        pixels="bgr",
        ending="rows",
        unfolded=False,
        simplified=True,
        sigmoids=True,
        seed=0,
    ):
        vars(self).update(locals())
        self.rng, self.nodes, self.initializers, self.channels = np.random.default_rng(seed), [], [], {}

    def node(self, kind, *inputs, **attributes):
        name = f"{kind.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, list(inputs), [name], name, **attributes))
        known = [self.channels.get(each, 0) for each in inputs]
        self.channels[name] = sum(known) if kind == "Concat" else max(known, default=0)
        return name

    def constant(self, values, dtype=np.int64):
        tensor = numpy_helper.from_array(np.array(values, dtype), f"constant{len(self.initializers)}")
        if not self.simplified:
            return self.node("Constant", value=tensor)
        self.initializers.append(tensor)
        return tensor.name

    def floats(self, values):
        return self.constant(values, np.float32)

    def conv(self, x, filters, size=1, stride=1, groups=1, gain=1.5):
        shape = filters, self.channels[x] // groups, size, size
        weights = self.rng.normal(0, gain / np.sqrt(np.prod(shape[1:])), shape)
        parameters = self.floats(weights), self.floats(self.rng.normal(0, 0.3, filters))
        y = self.node("Conv", x, *parameters, strides=[stride] * 2, pads=[size // 2] * 4, group=groups)
        self.channels[y] = filters
        return y

    def block(self, x, filters, *shape, **options):
        y = self.conv(x, filters, *shape, **options)
        if self.unfolded:
            statistics = (self.floats(self.rng.uniform(0.3, 0.8, filters)) for _ in range(4))
            y = self.node("BatchNormalization", y, *statistics, epsilon=0.01)
        if self.activation == "silu":
            return self.node("Mul", y, self.node("Sigmoid", y))
        return self.node("Relu", y) if self.activation == "relu" else self.node("LeakyRelu", y, alpha=0.1)

    def sliced(self, x, starts, ends, axes, step=1):
        if self.opset < 10:
            return self.node("Slice", x, starts=starts, ends=ends, axes=axes)
        return self.node("Slice", x, *map(self.constant, (starts, ends, axes, [step] * len(axes))))

    def focused(self):
        width, height = self.size
        if self.focus == "slices":
            y = self.node(
                "Concat", *(self.sliced("images", at, [2**62] * 2, [2, 3], 2) for at in FOCUS), axis=1
            )
        elif self.focus == "reshape":
            y = self.node("Reshape", "images", self.constant([-1, 3, height // 2, 2, width // 2, 2]))
            y = self.node("Transpose", y, perm=[0, 5, 3, 1, 2, 4])
            y = self.node("Reshape", y, self.constant([-1, 12, height // 2, width // 2]))
        else:
            y = self.node("SpaceToDepth", "images", blocksize=2)
        self.channels[y] = 12
        return y

    def enlarged(self, x):
        scales = self.floats([1, 1, 2, 2])
        if self.opset < 11:
            return self.node("Upsample" if self.opset < 10 else "Resize", x, scales, mode="nearest")
        placing = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return self.node("Resize", x, self.floats([]) if self.opset < 13 else "", scales, **placing)

    def level(self, x):
        stem = self.block(x, 8)
        for_classes, for_boxes = self.block(stem, 6, 3), self.block(stem, 8, 3)
        scores = [self.conv(for_boxes, 1), self.conv(for_classes, self.classes)]
        scores = [self.node("Sigmoid", each) for each in scores] if self.sigmoids else scores
        return self.node("Concat", self.conv(for_boxes, 4, gain=0.5), *scores, axis=1)

    def flattened(self, x):
        if self.simplified:
            return self.node("Reshape", x, self.constant([0, 0, -1]))
        leading = self.sliced(self.node("Shape", x), [0], [2], [0])
        return self.node("Reshape", x, self.node("Concat", leading, self.constant([-1]), axis=0))

    def grid(self):
        """Each row's column, row and stride."""
        width, height = self.size
        return np.array([(x, y, s) for s in STRIDES for y in range(height // s) for x in range(width // s)])

    def decoded(self, rows):
        cells, strides = self.floats(self.grid()[None, :, :2]), self.floats(self.grid()[None, :, 2:])
        centres, sizes, scores = (self.sliced(rows, [a], [b], [2]) for a, b in ((0, 2), (2, 4), (4, 2**62)))
        centres = self.node("Mul", self.node("Add", centres, cells), strides)
        return self.node(
            "Concat", centres, self.node("Mul", self.node("Exp", sizes), strides), scores, axis=2
        )

    def model(self):
        gain = {"bgr": 0.01, "imagenet": 4, "rgb": 1.5}[self.pixels]
        x = self.block(self.block(self.focused(), 8, 3, gain=gain), 8, 3, 2, groups=8, gain=0.5)
        fine = self.node("Add", self.block(x, 8, 3), x)
        x = self.block(fine, 8, 3, 2)
        pool = self.node("MaxPool", x, kernel_shape=[5, 5], pads=[2] * 4, strides=[1, 1])
        coarse = self.block(self.node("Concat", x, pool, axis=1), 8)
        outputs = [self.level(self.node("Concat", self.enlarged(coarse), fine, axis=1)), self.level(coarse)]
        if self.ending != "maps":
            table = self.node("Concat", *map(self.flattened, outputs), axis=2)
            rows = self.node("Transpose", table, perm=[0, 2, 1])
            outputs = [self.decoded(rows) if self.ending == "decoded" else rows]
        image = helper.make_tensor_value_info("images", TensorProto.FLOAT, [self.batch, 3, *self.size[::-1]])
        ends = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self.nodes, "yolox", [image], ends, self.initializers)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=8)

    def save(self, path):
        onnx.save(self.model(), path)
        return path

    def predictions(self, path, image):
        """The boxes in pixels and the scores, for one HWC image in RGB from 0 to 1."""
        pixels = {"bgr": 255 * image[..., ::-1], "imagenet": (image - MEAN) / DEVIATION, "rgb": image}
        images = np.stack([pixels[self.pixels].transpose(2, 0, 1)] * (1 if self.batch == "N" else self.batch))
        outputs = onnxruntime.InferenceSession(path).run(None, {"images": images})
        if self.ending == "maps":
            rows = np.hstack([each[0].reshape(5 + self.classes, -1) for each in outputs]).T
        else:
            rows = outputs[0][0]
        scores = rows[:, 4:] if self.sigmoids else 1 / (1 + np.exp(-rows[:, 4:]))
        boxes = rows[:, :4] if self.ending == "decoded" else in_pixels(rows, self.grid())
        return boxes, scores[:, :1] * scores[:, 1:]


def in_pixels(rows, grid):
    return np.hstack([rows[:, :2] + grid[:, :2], np.exp(rows[:, 2:4])]) * grid[:, 2:]
