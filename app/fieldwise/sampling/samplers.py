"""Which sampler a study has."""

from fieldwise.sampling.argmax import ArgMax
from fieldwise.sampling.blocks import Blocks
from fieldwise.sampling.interface import Sampler
from fieldwise.sampling.invitations import InvitationSampler
from fieldwise.stats.policies import AT_RANDOM
from fieldwise.studies.layout import Layout


def kind_of(study: Layout) -> type[Sampler]:
    if study.definition.panel:
        return InvitationSampler
    return Blocks if study.definition.policy in AT_RANDOM else ArgMax
