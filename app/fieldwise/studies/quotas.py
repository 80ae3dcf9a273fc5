"""Quotas from population margins."""

import math
from itertools import product

import numpy as np

from fieldwise.errors import Invalid, validated
from fieldwise.questionnaire.conditions import written
from fieldwise.studies.definitions import MAX_QUOTAS, Quota
from fieldwise.studies.layout import Layout


def from_margins(study: Layout, margins: dict[str, dict[str, float]], completes: int, slack: float) -> list[Quota]:
    """Make a quota for each combination of values. The largest remainders are rounded up, so that they add up."""
    if math.prod(map(len, margins.values())) > MAX_QUOTAS:
        raise Invalid(f"that would make over {MAX_QUOTAS} quotas; interlock fewer margins", "variables")
    cells = list(product(*([(name, value) for value in shares] for name, shares in margins.items())))
    exact = np.array([math.prod(margins[name][value] for name, value in cell) for cell in cells])
    exact = exact * completes / exact.sum()
    counts = np.floor(exact + 1e-9).astype(int)
    counts[np.argsort(counts - exact, kind="stable")[: completes - counts.sum()]] += 1
    quotas = []
    for cell, count in zip(cells, counts, strict=True):
        when = " and ".join(f"{{{name}}} = {written(study.value_of(name, value))}" for name, value in cell)
        quota_id = ", ".join(f"{name}:{value}" for name, value in cell)
        quotas.append(validated(Quota, {"id": quota_id, "when": when, "max": math.ceil(count * (1 + slack) - 1e-9)}))
    return quotas
