"""The operations that layers are written in and that every back end implements.

An op is plain data. Unless its docstring says otherwise:

- any tensor may be a channel slice of a wider one, except parameters and tables, which are contiguous;
- it writes all of its outputs and nothing else, and no output overlaps an input;
- with ``accumulate`` it adds to its output, and without, it never reads it;
- gradients point downhill, as Darknet's deltas do. Every backward op is linear in them.
"""

# ruff: noqa: F401 (what is imported here is what the package offers)
from darknet_py.ops.base import Clock, Op, Window
from darknet_py.ops.convolution import Conv, ConvGradInput, ConvGradWeights
from darknet_py.ops.dropout import DrawBlocks, DropBlock, Dropout
from darknet_py.ops.elementwise import (
    Add,
    Clamp,
    Copy,
    Fill,
    LoadImage,
    Multiply,
    Permute,
    ShortcutWeights,
    ShortcutWeightsGrad,
    SumProducts,
)
from darknet_py.ops.heads import Decode, RegionLoss, RegionRules, Select, Total, YoloLoss, YoloRules
from darknet_py.ops.normalization import (
    BatchStats,
    Norm,
    NormAct,
    NormActGrad,
    NormalizeChannels,
    NormalizeChannelsGrad,
)
from darknet_py.ops.pooling import AvgPool, AvgPoolGrad, Downsample, MaxPool, MaxPoolGrad, Upsample
from darknet_py.ops.render import Render, Scene
from darknet_py.ops.update import Segment, Update
