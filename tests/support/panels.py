"""People of two camps. `tell` gives the camp away, `hint` half does, and `noise` says nothing of it."""

import numpy as np

from tests.support.studies import scale

NAMES = ["noise", "hint", "tell", "other", "aim", "goal"]
QUESTIONS = [scale(name, 2) for name in NAMES]
PANEL = {"candidates": NAMES[:4], "targets": NAMES[4:], "share": 0.25}


def camps(size, seed=0):
    """Partisans' camp is known from their party. Nobody can tell an independent's without asking."""
    rng = np.random.default_rng(seed)
    camp, independent = rng.integers(2, size=size), rng.random(size) < 0.3
    answers = 1 + (camp[:, None] ^ (rng.random((size, len(NAMES))) < [0.5, 0.25, 0.02, 0.35, 0.05, 0.05]))
    return answers, np.where(independent, "none", np.array(["left", "right"])[camp])
