"""A Kalman filter of constant velocity, for many boxes at once.

A box's centre and size are four independent coordinates, so each has a covariance of only three numbers.
States are (5, boxes, 4): place, speed, the place's variance, their covariance, the speed's variance.
"""

import numpy as np

# Standard deviations, in the box's own width and height: of a measurement, and of a frame's change.
_MEASURED = 0.06
_PLACE, _SPEED, _FIRST_SPEED = 0.02, np.array([0.006, 0.006, 0.001, 0.001]), np.array([0.3, 0.3, 0.01, 0.01])
_SIDES = [2, 3, 2, 3]


def started(boxes: np.ndarray) -> np.ndarray:
    scale, zero = np.square(boxes[:, _SIDES]), np.zeros_like(boxes)
    return np.stack([boxes, zero, _MEASURED**2 * scale, zero, _FIRST_SPEED**2 * scale])


def predict(states: np.ndarray, frames: float) -> None:
    place, speed, places, both, speeds = states
    scale = frames * np.square(place[:, _SIDES])
    place += frames * speed
    np.maximum(place[:, 2:], 1e-6, out=place[:, 2:])
    places += frames * (2 * both + frames * speeds) + _PLACE**2 * scale
    both += frames * speeds
    speeds += _SPEED**2 * scale


def corrected(states: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    place, _, places, both, _ = states
    gains = states[2:4] / (places + _MEASURED**2 * np.square(boxes[:, _SIDES]))
    result = states.copy()
    result[:2] += gains * (boxes - place)
    result[2:4] *= 1 - gains[0]
    result[4] -= gains[1] * both
    return result
