"""A panel. Its rounds choose a question and invite members to it, so an arrival draws nothing."""

from collections.abc import Collection

from fieldwise.sampling.interface import Draw, Sampler
from fieldwise.stats.arrays import Array


class Invitations(Sampler):
    by_invitation = True

    def wanted(self) -> Array:
        return self.weighted

    def owed(self, drawn: Collection[int]) -> bool:
        return False

    def draw(self, ineligible: Collection[int], drawn: Collection[int]) -> list[Draw]:
        return []
