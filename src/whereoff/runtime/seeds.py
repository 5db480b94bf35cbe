"""All randomness comes from one seed."""

import zlib

import numpy as np

from whereoff.runtime.errors import InputError

DEFAULT_SEED = 1


def generator(seed: int, *purpose: str | int) -> np.random.Generator:
    """A stream of its own for each purpose, so that one step's draws never shift another's."""
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"The seed is {seed}. Give a whole number that is not negative.")
    return np.random.default_rng([seed, *(zlib.crc32(str(part).encode()) for part in purpose)])
