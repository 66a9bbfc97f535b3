"""Randomness as a function of where it is used, so that work can be done in any order or done again."""

from enum import IntEnum

import numpy as np


class Stream(IntEnum):
    """What a stream of random numbers is for."""

    IMAGE = 0
    SIZE = 1
    ORDER = 2
    TILE = 3


def generator(stream: Stream, seed: int, iteration: int, attempt: int = 0) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream, iteration, attempt)))
