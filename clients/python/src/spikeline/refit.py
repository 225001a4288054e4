"""Labels for recalibrating under brain control."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def intended_velocity(
    cursor: ArrayLike, target: ArrayLike, velocity: ArrayLike, target_radius: float
) -> NDArray[np.float64]:
    """What the subject presumably meant, as ReFIT has it: the cursor's speed, aimed at the target, and
    rest once inside it.

    Takes one bin's `[dimensions]` or many bins' `[bins, dimensions]`.
    """
    towards = np.asarray(target, np.float64) - np.asarray(cursor, np.float64)
    distance = np.linalg.norm(towards, axis=-1, keepdims=True)
    speed = np.linalg.norm(np.asarray(velocity, np.float64), axis=-1, keepdims=True)
    intended: NDArray[np.float64] = towards * speed / np.where(distance > target_radius, distance, np.inf)
    return intended
