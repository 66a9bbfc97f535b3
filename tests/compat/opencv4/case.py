"""A tiny network with every section that OpenCV 4 read, and what a script can see of it.

To record the real OpenCV's answers again, run this where OpenCV 4 is installed:

    python -m tests.compat.opencv4.case
"""

from pathlib import Path

import cv2
import numpy as np

from tests.networks import cfg_text, random_model, tensors

FOLDER = Path(__file__).parent
CFG, WEIGHTS, RECORDED = (str(FOLDER / name) for name in ("net.cfg", "net.weights", "recorded.npz"))
_HEAD = "classes=3 num=3 anchors=10,14,20,12,26,30"
_LOGITS = "plain size=1 filters=16 activation"
_LAYERS = f"""bn stride=2 filters=8 | bn activation=mish filters=8 | route layers=-1 groups=2 group_id=1
    | plain activation=swish | shortcut from=-2 activation=leaky | dropout | maxpool size=2 stride=2
    | plain activation=logistic | sam from=-2 | route layers=5 | reorg stride=2 | route layers=-1,8
    | plain stride=2 | {_LOGITS}=linear | yolo {_HEAD} mask=1,2 scale_x_y=1.1
    | route layers=12 | upsample stride=2 | {_LOGITS}=logistic
    | yolo {_HEAD} mask=0,1 new_coords=1 scale_x_y=2 thresh=0.1 nms_threshold=0.3
    | route layers=12 | {_LOGITS}=linear | region classes=3 num=2 anchors=2,2,3,2 softmax=1 thresh=0.15"""
SIZES = (32, 32), (48, 24)


def frames(width, height):
    """Twice the size, in blocks of 2x2, so that every version of OpenCV shrinks them alike."""
    return list(
        np.random.default_rng(0).integers(0, 256, (2, height, width, 3), np.uint8).repeat(2, 1).repeat(2, 2)
    )


def observe(dnn):
    net = dnn.readNetFromDarknet(CFG, WEIGHTS)
    names, outputs = net.getLayerNames(), net.getUnconnectedOutLayersNames()
    seen = {
        "names": names,
        "types": [net.getLayer(net.getLayerId(name)).type for name in names],
        "output ids": net.getUnconnectedOutLayers(),
        "output names": outputs,
    }
    for size in SIZES:
        for batch in 1, 2:
            net.setInput(dnn.blobFromImages(frames(*size)[:batch], 1 / 255, size, swapRB=True))
            seen |= {
                f"{name} {size} {batch}": y for name, y in zip(outputs, net.forward(outputs), strict=True)
            }
    frame = frames(*SIZES[0])[0]
    for name in "", "yolo_14", "permute_14", "concat_11":
        net.setInput(dnn.blobFromImage(frame, size=SIZES[0]), scalefactor=1 / 128, mean=(100, 120, 140))
        seen[f"forward {name}"] = net.forward(name)
    seen["timings"] = net.getPerfProfile()[1].shape

    model = dnn.DetectionModel(net)
    model.setInputParams(size=SIZES[0], scale=1 / 255, swapRB=True)
    found = {
        "all": model.detect(frame, 0.3),
        "by class": model.detect(frame, 0.3, 0.4),
        "none": model.detect(frame, 1),
    }
    found["across classes"] = model.setNmsAcrossClasses(True).detect(
        frame, confThreshold=0.3, nmsThreshold=0.4
    )
    model = dnn.DetectionModel(WEIGHTS, CFG)
    model.setInputSize(*SIZES[0]).setInputScale(1 / 128).setInputMean((100, 120, 140))
    model.setInputSwapRB(True).setInputCrop(True)
    found["cropped"] = model.detect(frames(48, 32)[0])
    model.setInputMean(90).setInputScale((0.01, 0.005, 0.002))
    found["one mean"] = model.detect(frame)
    for case, arrays in found.items():
        seen |= {
            f"{part} {case}": x for part, x in zip(("classes", "confidences", "boxes"), arrays, strict=True)
        }
    return {key: np.array(value) for key, value in seen.items()}


def record():
    Path(CFG).write_text(cfg_text(_LAYERS, width=32, height=32).replace("[conv]", "[convolutional]"))
    model = random_model(CFG)
    for (index, name), tensor in tensors(model).items():
        # The first variance is small enough for epsilon to matter, and the heads' scores are spread out.
        factor = {(0, "variance"): 1e-4, (0, "scale"): 1e-2}.get(
            (index, name), 1.6 if name == "weights" else 1
        )
        model.backend.write(tensor, factor * model.backend.read(tensor))
    model.save(WEIGHTS)
    np.savez_compressed(RECORDED, **observe(cv2.dnn))


if __name__ == "__main__":
    record()
