"""The allocation paper's rule: each draw goes to the unit with the highest index."""

from collections.abc import Collection

import numpy as np

from fieldwise.sampling.interface import Draw, Drawn, Sampler
from fieldwise.stats import policies
from fieldwise.studies.layout import Layout


class ArgMax(Sampler):
    """It is right only if people arrive in random order."""

    @staticmethod
    def owed(study: Layout, drawn: Collection[int]) -> bool:
        return len(drawn) < study.definition.per_respondent

    def draw(self, ineligible: Collection[int], drawn: Collection[int]) -> Drawn:
        """Take the unit that the policy ranks first, even if the person is not eligible for it.

        Passing on to the next would bias that unit's sample.
        """
        progress = self.progress
        available = self.wanted()
        if progress.money < self.study.dearest:
            available &= self.cost <= progress.money
        if drawn:
            available[list(drawn)] = False
        n = policies.effective_count(progress.answered, progress.open, progress.assigned, progress.drawn)
        least = np.maximum(self.least, policies.WARM_UP)
        unit = int(self.policy.choose(self.need, n, available, self.study.design, self.rng, least))
        return Drawn([Draw(unit)] if unit >= 0 else [])
