"""The same networks in PyTorch, ONNX Runtime and OpenVINO.

The training step has a stand-in loss, the mean square of the heads, which favours PyTorch.
"""

import io
import warnings
from collections.abc import Callable

import numpy as np
import torch
from contender import Work
from torch import nn
from torch.nn import functional

from darknet_py.layers.architecture import Architecture
from darknet_py.layers.convolutional import Convolutional
from darknet_py.layers.dropout import Dropout
from darknet_py.layers.head import Head
from darknet_py.layers.nodes import Node
from darknet_py.layers.pools import Maxpool
from darknet_py.layers.route import Route
from darknet_py.layers.shortcut import Shortcut
from darknet_py.layers.upsample import Upsample

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "linear": nn.Identity,
    "leaky": lambda: nn.LeakyReLU(0.1, inplace=True),
    "relu": lambda: nn.ReLU(inplace=True),
    "mish": nn.Mish,
    "swish": nn.SiLU,
    "logistic": nn.Sigmoid,
}


class Net(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.nodes = architecture.nodes
        self.blocks = nn.ModuleList(map(_block, self.nodes))
        self.sources = [node.sources for node in self.nodes]
        self.heads = [node.index for node in architecture.heads]
        self.last_reader = {source: node.index for node in self.nodes for source in node.sources}

    def forward(self, image: torch.Tensor) -> list[torch.Tensor]:
        outputs = {-1: image}
        for index, (block, sources) in enumerate(zip(self.blocks, self.sources, strict=True)):
            outputs[index] = block(*(outputs[source] for source in sources))
            for source in set(sources):
                if self.last_reader[source] == index and source not in self.heads:
                    del outputs[source]  # As a network written by hand would let it go.
        return [outputs[index] for index in self.heads]


class Join(nn.Module):
    def __init__(self, layer: Route) -> None:
        super().__init__()
        self.groups, self.group = layer.groups, layer.group_id

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        parts = [x.chunk(self.groups, 1)[self.group] if self.groups > 1 else x for x in inputs]
        return torch.cat(parts, 1) if len(parts) > 1 else parts[0]


class Sum(nn.Module):
    def forward(self, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return a + b


class PadAfter(nn.Module):
    """Darknet pads a pool of size 2 on the right and at the bottom only."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return functional.pad(x, (0, 1, 0, 1), mode="replicate")


def _block(node: Node) -> nn.Module:
    match layer := node.layer:
        case Convolutional(batch_normalize=normalised):
            sizes = node.inputs[0].channels, layer.filters, layer.size, layer.stride, layer.window.top
            convolution = nn.Conv2d(*sizes, groups=layer.group_count, bias=not normalised)
            nn.init.kaiming_normal_(convolution.weight, nonlinearity="linear")  # No denormals in a deep net.
            norm = [nn.BatchNorm2d(layer.filters)] if normalised else []
            return nn.Sequential(convolution, *norm, ACTIVATIONS[layer.activation]())
        case Maxpool():
            pool = nn.MaxPool2d(layer.side, layer.stride, (layer.side - 1) // 2)
            return nn.Sequential(PadAfter(), pool) if (layer.side, layer.stride) == (2, 1) else pool
        case Route():
            return Join(layer)
        case Shortcut(activation="linear", weighted=False):
            return Sum()
        case Upsample():
            return nn.Upsample(scale_factor=layer.stride)
        case Dropout():
            return nn.Dropout(layer.probability)
        case Head():
            return nn.Identity()
    raise SystemExit(f"The peers have no form of layer {node.index}, [{node.name}].")


def _optimiser(net: nn.Module) -> torch.optim.Optimizer:
    return torch.optim.SGD(net.parameters(), 1e-4, 0.9, weight_decay=5e-4, fused=True)


def _loss(heads: list[torch.Tensor]) -> torch.Tensor:
    return torch.stack([head.float().square().mean() for head in heads]).sum()


def torch_call(
    architecture: Architecture, images: np.ndarray, work: Work, compiled: bool
) -> Callable[[], object]:
    torch.set_num_threads(work.threads)
    net = Net(architecture).to(memory_format=torch.channels_last).train(work.train)
    model = torch.autocast("cpu", torch.bfloat16, enabled=work.half)(torch.compile(net) if compiled else net)
    x = torch.from_numpy(images).contiguous(memory_format=torch.channels_last)
    sgd = _optimiser(net)

    def step() -> float:
        sgd.zero_grad()
        loss = _loss(model(x))
        loss.backward()
        sgd.step()
        return loss.item()

    @torch.no_grad()
    def forward() -> list[torch.Tensor]:
        return model(x)

    return step if work.train else forward


class Autocast:
    """PyTorch at its best on a GPU: the images are pinned already, and a step never reads its loss.

    Given a ``device`` that is no GPU it runs on the CPU, which only serves to try the benchmark out.
    """

    def __init__(
        self, architecture: Architecture, images: np.ndarray, train: bool, compiled: bool, device: str
    ) -> None:
        self._on_gpu, self._compiled = device.startswith("cuda"), compiled
        self._kind, self._images = "cuda" if self._on_gpu else "cpu", torch.from_numpy(images)
        self._dtype = torch.bfloat16
        if self._on_gpu:
            torch.cuda.set_device(torch.device(device).index or 0)
            torch.backends.cudnn.benchmark = True
            self._images = self._images.pin_memory()
            if torch.cuda.get_device_capability() < (8, 0):
                self._dtype = torch.float16
        self._device = torch.get_device_module(self._kind)
        self._side = self._device.Stream()
        net = Net(architecture).to(self._kind, memory_format=torch.channels_last).train(train)
        self._net = torch.compile(net, mode="reduce-overhead") if compiled else net  # With CUDA graphs.
        self._sgd = _optimiser(net)
        self._scaler = torch.amp.GradScaler(self._kind, enabled=self._dtype == torch.float16)

    def step(self) -> None:
        self._sgd.zero_grad()
        with self._device.stream(self._side):
            images = self._images.to(self._kind, non_blocking=True)
        self._device.current_stream().wait_stream(self._side)
        if self._on_gpu:
            images.record_stream(torch.cuda.current_stream())
        self._scaler.scale(_loss(self._heads(images))).backward()
        self._scaler.step(self._sgd)
        self._scaler.update()

    @torch.inference_mode()
    def forward(self) -> list[torch.Tensor]:
        images = self._images.to(self._kind, non_blocking=True)
        heads = [head.to("cpu", non_blocking=True) for head in self._heads(images)]
        self.synchronize()
        return heads

    def synchronize(self) -> None:
        self._device.synchronize()

    def reset_peak(self) -> None:
        """Forget the memory that cuDNN took to try its algorithms."""
        if self._on_gpu:
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()

    def peak_bytes(self) -> int:
        """Return the peak memory of tensors alone. Those inside a graph show only in what is reserved."""
        if not self._on_gpu:
            return 0
        return torch.cuda.max_memory_reserved() if self._compiled else torch.cuda.max_memory_allocated()

    def _heads(self, images: torch.Tensor) -> list[torch.Tensor]:
        if self._compiled:
            torch.compiler.cudagraph_mark_step_begin()
        with torch.autocast(self._kind, self._dtype):
            return self._net(images.permute(0, 3, 1, 2).to(self._dtype).div_(255))  # Still channels last.


def _onnx(architecture: Architecture, images: np.ndarray) -> bytes:
    model = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        example = (torch.from_numpy(images),)
        torch.onnx.export(
            Net(architecture).eval(), example, model, input_names=["x"], dynamo=False, opset_version=18
        )
    return model.getvalue()


def onnxruntime_call(architecture: Architecture, images: np.ndarray, work: Work) -> Callable[[], object]:
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = work.threads
    session = onnxruntime.InferenceSession(_onnx(architecture, images), settings)
    return lambda: session.run(None, {"x": images})


def openvino_call(architecture: Architecture, images: np.ndarray, work: Work) -> Callable[[], object]:
    import openvino

    core, kind = openvino.Core(), "bf16" if work.half else "f32"
    hints = {"INFERENCE_PRECISION_HINT": kind, "INFERENCE_NUM_THREADS": work.threads}
    request = core.compile_model(
        core.read_model(_onnx(architecture, images)), "CPU", hints
    ).create_infer_request()
    return lambda: request.infer([images], share_inputs=True, share_outputs=True)
