"""The convolutional layer."""

from darknet_py import ops
from darknet_py.formats.limits import LARGEST_WINDOW, MOST_CHANNELS
from darknet_py.formats.options import OptionError, option
from darknet_py.layers.base import Layer, LayerContext, Parameter
from darknet_py.layers.epilogue import Epilogue, activation_option, norm_parameters
from darknet_py.layers.net_options import EXPERIMENT
from darknet_py.layers.sliding import Sliding, slide
from darknet_py.ops.tensor import Shape, Tensor, vector

LARGEST_FLOAT = 3.4e38
FILTERS_FIRST = (3, 2, 0, 1)
FILTERS_LAST = (2, 0, 1, 3)
_BINARY = "binary networks are out of scope"
_EXPERIMENTS = "assisted_excitation", "grad_centr", "reverse", "sway", "rotate", "stretch", "stretch_sway"
_CBN = "cross-mini-batch normalisation is out of scope"


class Convolutional(Sliding):
    """``[convolutional]``: a convolution, then batch norm or a bias, then an activation."""

    section = "convolutional"

    filters: int = option(1, minimum=1, maximum=MOST_CHANNELS)
    size: int = option(1, minimum=1, maximum=LARGEST_WINDOW)
    groups: int = option(1, minimum=0)
    dilation: int = option(1, minimum=1, maximum=LARGEST_WINDOW)
    pad: bool = False
    padding: int = option(0, minimum=0, maximum=LARGEST_WINDOW)
    activation: str = activation_option("logistic")
    batch_normalize: int = 0
    share_index: int | None = None
    flipped: bool = False

    ignored = frozenset({"angle", "stream", "wait_stream", "dot"})
    refused = (
        *Layer.refused,
        *((key, 0, _BINARY) for key in ("xnor", "binary", "bin_output")),
        ("coordconv", 0, EXPERIMENT),
        ("cbn", 0, f"{_CBN}; batch_normalize=1 reads the same weights"),
    )
    refused_in_training = tuple((key, 0, EXPERIMENT) for key in _EXPERIMENTS)

    def check_training(self) -> None:
        if self.batch_normalize == 2:
            raise OptionError(
                "batch_normalize", f"is not supported: it means cbn=1, and {_CBN}. Set it to 1."
            )

    @property
    def group_count(self) -> int:
        return max(self.groups, 1)

    @property
    def window(self) -> ops.Window:
        dilation = self.dilation if self.size > 1 else 1
        border = self._padding * dilation
        return ops.Window(self.size, self.size, *self.strides, border, border, dilation)

    @property
    def _padding(self) -> int:
        return self.size // 2 if self.pad else self.padding

    def sharp_shape(self, x: Shape) -> Shape:
        if x.channels % self.group_count or self.filters % self.group_count:
            both = f"the input's {x.channels} channels and filters={self.filters}"
            raise OptionError("groups", f"must divide both {both}.")
        return slide(x, self.size, self.strides, 2 * self._padding)._replace(channels=self.filters)

    def parameters(self, inputs: list[Shape]) -> list[Parameter]:
        shape = Shape(self.size, self.size, inputs[0].channels // self.group_count, self.filters)
        return [
            Parameter("bias", vector(self.filters)),
            *(norm_parameters(self.filters) if self.batch_normalize else []),
            Parameter("weights", shape, FILTERS_LAST if self.flipped else FILTERS_FIRST),
        ]

    def forward_sharp(self, ctx: LayerContext, y: Tensor) -> list[ops.Op]:
        epilogue = Epilogue(ctx, y, self.activation)
        product = ops.Conv(ctx.x, ctx.parameters["weights"], epilogue.z, self.window, self.group_count)
        rolled = ("mean", "variance") if self.batch_normalize and ctx.batch_statistics and ctx.truth else ()
        return [product, *epilogue.forward(), *_repairs(ctx, [y, *(ctx.parameters[name] for name in rolled)])]

    def backward_sharp(self, ctx: LayerContext, y: Tensor) -> list[ops.Op]:
        epilogue, weights, dy = Epilogue(ctx, y, self.activation), ctx.parameters["weights"], ctx.grad(y)
        geometry = self.window, self.group_count
        trained = [ctx.parameters[each.name] for each in self.parameters([ctx.x.shape]) if not each.rolling]
        return [
            *_repairs(ctx, [dy], limit=1.0),
            *epilogue.backward(),
            ops.ConvGradWeights(ctx.x, epilogue.dz, ctx.grad(weights), *geometry),
            ops.ConvGradInput(epilogue.dz, weights, ctx.grad(ctx.x), *geometry, accumulate=True),
            *_repairs(ctx, [ctx.grad(tensor) for tensor in trained]),
        ]

    def flops(self, inputs: list[Shape]) -> int:
        return 2 * self.parameters(inputs)[-1].shape.size * self.sharp_shape(inputs[0]).pixels

    def detail(self) -> str:
        groups = f" groups={self.groups}" if self.groups > 1 else ""
        return f"{self.describe_window(self.size)}{groups} {self.activation}"


def _repairs(ctx: LayerContext, tensors: list[Tensor], limit: float = LARGEST_FLOAT) -> list[ops.Op]:
    """Return the ops that turn what is not finite into zero, if the cfg sets ``try_fix_nan``."""
    return [ops.Clamp(tensor, tensor, limit) for tensor in tensors if ctx.net.try_fix_nan]
