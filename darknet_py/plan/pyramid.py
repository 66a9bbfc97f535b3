"""Builds the wide pools of a spatial pyramid from its narrow ones: 9x9 is a 5x5 pool of the 5x5 one."""

from dataclasses import replace

from darknet_py import ops
from darknet_py.plan.channels import channel_bits


def with_chained_pools(steps: list[ops.Op]) -> list[ops.Op]:
    """Let each centred pool read the result of the widest narrower pool of the same input."""
    result: list[ops.Op] = []
    pools: list[ops.MaxPool] = []  # Those whose inputs and results have not changed since.
    for op in steps:
        pools = [pool for pool in pools if not _changes(op, pool)]
        result.append(op)
        if isinstance(op, ops.MaxPool) and _can_chain(op):
            narrower = [pool for pool in pools if pool.x == op.x and pool.window.top < op.window.top]
            if inner := max(narrower, key=lambda pool: pool.window.top, default=None):
                result[-1] = replace(op, x=inner.y, window=_centred(op.window.top - inner.window.top))
            pools.append(op)
    return result


def _centred(reach: int) -> ops.Window:
    return ops.Window(2 * reach + 1, 2 * reach + 1, top=reach, left=reach)


def _can_chain(op: ops.MaxPool) -> bool:
    """A pool that trains is left alone, since a chain would break a tie in favour of another pixel."""
    return not op.winners and op.window == _centred(op.window.top) and op.x.shape == op.y.shape


def _changes(op: ops.Op, pool: ops.MaxPool) -> bool:
    return any(
        y.buffer is x.buffer and channel_bits(y) & channel_bits(x)
        for y in op.writes()
        for x in (pool.x, pool.y)
    )
