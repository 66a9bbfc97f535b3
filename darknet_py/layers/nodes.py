"""Layers in their places: which reads which, and the shapes that follow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from darknet_py.errors import FileError
from darknet_py.formats.cfg import Section
from darknet_py.formats.limits import MOST_VALUES
from darknet_py.formats.options import OptionError
from darknet_py.layers.base import Layer, Parameter, describe
from darknet_py.layers.convolutional import Convolutional
from darknet_py.layers.dropout import Dropout
from darknet_py.layers.head import ChannelsError, Head
from darknet_py.ops.tensor import Shape

IMAGE = -1  # The source of the first layer.


@dataclass(frozen=True)
class Node:
    """One layer in a network, with its sources and its output's shape."""

    index: int
    section: Section
    layer: Layer
    sources: tuple[int, ...]
    owner: int  # The layer whose parameters it uses: itself, unless it has a share_index.
    inputs: tuple[Shape, ...] = ()  # For one image, as ``shape`` is.
    shape: Shape = Shape(0, 0, 0, 0)  # noqa: RUF009

    @property
    def name(self) -> str:
        return self.layer.section

    @property
    def head(self) -> Head:
        assert isinstance(self.layer, Head)
        return self.layer

    @property
    def parameters(self) -> list[Parameter]:
        """The arrays that this node stores. One that shares another's weights has none."""
        return self.layer.parameters(list(self.inputs)) if self.owner == self.index else []

    @property
    def parameter_count(self) -> int:
        return sum(parameter.shape.size for parameter in self.parameters)

    @property
    def flops(self) -> int:
        return self.layer.flops(list(self.inputs))

    @property
    def detail(self) -> str:
        return self.layer.detail()

    def error(self, error: OptionError) -> FileError:
        return self.section.error(error.key, error.problem)


def connect(sections: Sequence[Section], layers: Sequence[Layer]) -> tuple[Node, ...]:
    """Make the nodes, which know their sources but not yet their shapes."""
    nodes: list[Node] = []
    for index, (section, layer) in enumerate(zip(sections, layers, strict=True)):
        sources = []
        for reference in layer.sources():
            source = _earlier(index, reference, section, layer.source_key)
            # Darknet's dropout works in place, so what reads the layer before it sees the dropped values.
            while source + 1 < index and isinstance(layers[source + 1], Dropout):
                source += 1
            sources.append(source)
        owner = index
        if isinstance(layer, Convolutional) and layer.share_index is not None:
            owner = nodes[_earlier(index, layer.share_index, section, "share_index")].owner
        nodes.append(Node(index, section, layer, tuple(sources), owner))
    return tuple(nodes)


def _earlier(index: int, reference: int, section: Section, key: str | None) -> int:
    source = index + reference if reference < 0 else reference
    if key and not 0 <= source < index:
        raise section.error(
            key, f"names layer {source}, but this is layer {index} and can read only earlier ones."
        )
    return source


def shape_nodes(nodes: Sequence[Node], image: Shape) -> tuple[Node, ...]:
    shaped: list[Node] = []
    for node in nodes:
        inputs = [image if source == IMAGE else shaped[source].shape for source in node.sources]
        try:
            node = replace(node, inputs=tuple(inputs), shape=node.layer.output_shape(inputs))
        except ChannelsError as error:
            raise _wrong_filters(node, inputs[0], error, shaped) from None
        except OptionError as error:
            raise node.error(error) from error
        if (largest := max(node.shape, *inputs, key=lambda shape: shape.size)).size > MOST_VALUES:
            problem = f"works on a map of {describe(largest)}, past the limit of {MOST_VALUES:,} values."
            raise node.section.error(None, f"{problem} Lower filters, width or height.")
        shaped.append(node)
        _check_sharing(node, shaped[node.owner])
    return tuple(shaped)


def _wrong_filters(head: Node, found: Shape, error: ChannelsError, earlier: list[Node]) -> FileError:
    if earlier and isinstance(earlier[-1].layer, Convolutional):
        problem = f"does not fit the head after it: {error.reason} need {error.needed}."
        return earlier[-1].section.error("filters", f"{problem} Set filters={error.needed}.")
    return head.section.error(None, f"{error.problem} It gets {found.channels}.")


def _check_sharing(node: Node, owner: Node) -> None:
    needed = [parameter[:2] for parameter in node.layer.parameters(list(node.inputs))]
    if node is not owner and needed != [parameter[:2] for parameter in owner.parameters]:
        same = "size, filters, groups, input channels and batch_normalize"
        raise node.section.error("share_index", f"must name a convolution with the same {same}.")
