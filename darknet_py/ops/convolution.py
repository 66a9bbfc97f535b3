"""The convolution and its two gradients.

``weights`` is (height, width, input channels per group, filters). Filter f reads the input channels of
group ``f // (filters // groups)``. Input outside the image is zero. The tensors give all the sizes.
"""

from darknet_py.ops.base import Op, Window
from darknet_py.ops.normalization import Norm
from darknet_py.ops.tensor import Tensor


class Product(Op):
    """What the convolution and its gradients share."""

    def takes_half(self, name: str) -> bool:
        """Whether this field may have 16 bits. With several groups, only the depthwise kernels allow that."""
        fields = vars(self)
        depthwise = fields["weights" if "weights" in fields else "dweights"].shape.width == 1
        return name in self.half_fields and (fields["groups"] == 1 or depthwise)


class Conv(Product):
    """``y = activation(norm(x * weights) + bias) + residual``, with what is absent left out."""

    outputs = ("y",)
    half_fields = ("x", "y", "residual")
    x: Tensor
    weights: Tensor
    y: Tensor
    window: Window
    groups: int = 1
    bias: Tensor | None = None
    norm: Norm | None = None  # Only ever rolling statistics, so it is as constant as the weights.
    activation: str = "linear"
    residual: Tensor | None = None


class ConvGradInput(Product):
    outputs = ("dx",)
    half_fields = ("dy", "dx")
    dy: Tensor
    weights: Tensor
    dx: Tensor
    window: Window
    groups: int = 1
    accumulate: bool = False


class ConvGradWeights(Product):
    """The gradient of a convolution's weights. As for every parameter, it adds to ``dweights``."""

    outputs = ("dweights",)
    half_fields = ("x", "dy")
    x: Tensor
    dy: Tensor
    dweights: Tensor
    window: Window
    groups: int = 1
