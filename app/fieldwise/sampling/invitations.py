"""A panel. Its rounds choose a question and invite members to it, so an arrival draws nothing."""

from collections.abc import Collection

from fieldwise.sampling.interface import Drawn, Sampler
from fieldwise.stats.arrays import Array
from fieldwise.studies.layout import Layout


class InvitationSampler(Sampler):
    by_invitation = True

    def wanted(self) -> Array:
        return self.weighted

    def accepting(self) -> bool:
        return False

    @staticmethod
    def owed(study: Layout, drawn: Collection[int]) -> bool:
        return False

    def draw(self, ineligible: Collection[int], drawn: Collection[int]) -> Drawn:
        return Drawn([])
