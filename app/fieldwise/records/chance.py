"""The source of all that a study leaves to chance, so that one seed can repeat it."""

import random

import numpy as np

SECRET_BYTES = 16


class Randomness:
    """Without a seed, as in the service, nothing that this gives can be foreseen. Keys never come from it."""

    def __init__(self, seed: int | None = None) -> None:
        self.generator = np.random.default_rng(seed)
        """It draws units, chooses arms and shuffles modules."""
        self._secrets = random.SystemRandom() if seed is None else random.Random(seed)

    def study_secret(self) -> str:
        """Make the secret that ranks a study's people, and so decides who is in the pool and how pages are shuffled."""
        return self._secrets.randbytes(SECRET_BYTES).hex()
