"""Which sampler a study has."""

from fieldwise.sampling.argmax import ArgMax
from fieldwise.sampling.interface import Sampler
from fieldwise.sampling.invitations import Invitations
from fieldwise.studies.layout import Layout


def kind_of(study: Layout) -> type[Sampler]:
    return Invitations if study.definition.panel else ArgMax
