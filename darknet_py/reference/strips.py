"""The CPU's merged ops, as the plain ones that they stand for."""

from dataclasses import replace

import numpy as np

from darknet_py import ops
from darknet_py.ops import strips
from darknet_py.ops.tensor import Tensor
from darknet_py.reference import convolution
from darknet_py.reference.half import statistics_as_stored
from darknet_py.reference.memory import Memory, kernel
from darknet_py.reference.normalization import norm_act, norm_act_grad, sloped, unnormalised


@kernel
def bottleneck(op: strips.Bottleneck, memory: Memory) -> None:
    for each in op.convolutions():
        convolution.conv(each, memory)


@kernel
def strip_conv(op: strips.StripConv, memory: Memory) -> None:
    convolution.conv(replace(op, x=_activated(op.x, op.prologue, memory)), memory)
    if op.statistics:
        statistics_as_stored(op.statistics, memory)


@kernel
def strip_conv_grad_weights(op: strips.StripConvGradWeights, memory: Memory) -> None:
    convolution.conv_grad_weights(replace(op, x=_activated(op.x, op.prologue, memory)), memory)


@kernel
def strip_conv_grads(op: strips.StripConvGrads, memory: Memory) -> None:
    first, second, third = op.parts()
    if op.dy_sums:
        plain, weighted = memory[op.dy_sums][0, 0]
        unnormalised(first, memory[op.dy], plain, weighted, memory)
    else:
        norm_act_grad(first, memory)
    strip_conv_grad_weights(second, memory)
    if third and op.dx_sums and op.prologue:
        whole = Tensor.new("unrounded", third.dx.shape)
        memory.store(whole, memory[third.dx] if op.accumulate else np.zeros(whole.shape))
        convolution.conv_grad_input(replace(third, dx=whole, accumulate=True), memory)
        delta, *sums = sloped(ops.NormActGrad(whole, op.x, whole, **vars(op.prologue)), memory)
        memory.store(third.dx, delta)
        memory.store(op.dx_sums, np.reshape(sums, op.dx_sums.shape))
    elif third:
        convolution.conv_grad_input(third, memory)


def _activated(z: Tensor, prologue: strips.Activate | None, memory: Memory) -> Tensor:
    if prologue is None:
        return z
    norm_act(ops.NormAct(z, y := Tensor.new("activated", z.shape), **vars(prologue)), memory)
    return y
