"""Expresses each activation in operators that every runtime has."""

from collections.abc import Callable

from darknet_py.conversion.graph import Graph
from darknet_py.reference.activations import GELU_CUBIC, GELU_LINEAR, SELU_ALPHA, SELU_SCALE


def precise_logistic(graph: Graph, x: str) -> str:
    """Build the logistic from Exp, since ONNX Runtime's Sigmoid is off by about 1e-7."""
    return graph.node("Reciprocal", graph.scaled(graph.node("Exp", graph.node("Neg", x)), shift=1.0))


def _clamped(graph: Graph, x: str, low: float, high: float, inside: float, outside: float) -> str:
    """Build a function with one slope between the limits and another beyond them."""
    middle = graph.node("Clip", x, low, high)
    return graph.node("Add", graph.scaled(middle, inside - outside), graph.scaled(x, outside))


def _stair(graph: Graph, x: str) -> str:
    step = graph.node("Floor", graph.scaled(x, 0.5))
    return graph.node("Add", step, graph.node("Relu", graph.node("Sub", x, graph.scaled(step, 2.0, 1.0))))


def _gelu(graph: Graph, x: str) -> str:
    cubic = graph.node("Mul", x, graph.scaled(graph.node("Mul", x, x), GELU_CUBIC, GELU_LINEAR))
    return graph.node("Mul", x, graph.scaled(graph.node("Tanh", cubic), 0.5, 0.5))


ACTIVATIONS: dict[str, Callable[[Graph, str], str]] = {
    "linear": lambda graph, x: x,
    "leaky": lambda graph, x: graph.node("LeakyRelu", x, alpha=0.1),
    "relu": lambda graph, x: graph.node("Relu", x),
    "relie": lambda graph, x: graph.node("LeakyRelu", x, alpha=0.01),
    "ramp": lambda graph, x: graph.scaled(graph.node("LeakyRelu", x, alpha=0.1 / 1.1), 1.1),
    "relu6": lambda graph, x: graph.node("Clip", x, 0.0, 6.0),
    "hardtan": lambda graph, x: graph.node("Clip", x, -1.0, 1.0),
    "lhtan": lambda graph, x: _clamped(graph, x, 0.0, 1.0, inside=1.0, outside=0.001),
    "plse": lambda graph, x: graph.scaled(
        _clamped(graph, x, -4.0, 4.0, inside=0.125, outside=0.01), shift=0.5
    ),
    "stair": _stair,
    "mish": lambda graph, x: graph.node("Mul", x, graph.node("Tanh", graph.node("Softplus", x))),
    "hard_mish": lambda graph, x: graph.node("Mul", x, graph.node("HardSigmoid", x, alpha=0.5, beta=1.0)),
    "swish": lambda graph, x: graph.node("Mul", x, graph.node("Sigmoid", x)),
    "logistic": lambda graph, x: graph.node("Sigmoid", x),
    "loggy": lambda graph, x: graph.node("Tanh", graph.scaled(x, 0.5)),
    "tanh": lambda graph, x: graph.node("Tanh", x),
    "elu": lambda graph, x: graph.node("Elu", x, alpha=1.0),
    "selu": lambda graph, x: graph.scaled(graph.node("Elu", x, alpha=SELU_ALPHA), SELU_SCALE),
    "gelu": _gelu,
}
