"""Copy a study as the draft of its next wave."""

import numpy as np
from pydantic import Field

from fieldwise.admin import service
from fieldwise.errors import Invalid, validated
from fieldwise.fielding.live_sampler import progress_of
from fieldwise.records.store import Store, StudyReader
from fieldwise.records.summary import TallyMoments
from fieldwise.stats.difficulty import upper_bound
from fieldwise.studies.definitions import STUDY_ID, Definition
from fieldwise.studies.replies import StudyReply
from fieldwise.values import Schema, Text

LEAST_ANSWERS = 10


class NextWave(Schema):
    id: str = Field(pattern=STUDY_ID)
    title: Text | None = None


def difficulties(reader: StudyReader) -> dict[str, float]:
    """Find what borrowing and the LLM left of each question's variance. Only these figures pass to the next wave."""
    study = reader.study
    gains = progress_of(reader).gains
    moments = TallyMoments(study, reader.tallies).moments()[0]
    left = upper_bound(moments, study.design) * (gains.difficulty if gains else 1)
    return {
        study.questions[number].id: float(f"{np.clip(left[items].mean(), 1e-12, 1):.3g}")
        for number, items in study.items.items()
        if moments.answers.n[items.start] >= LEAST_ANSWERS
    }


def next_wave(store: Store, study_id: str, wave: NextWave, actor: str) -> StudyReply:
    with store.read(study_id) as reader:
        definition = reader.study.definition
        if definition.panel:
            raise Invalid("a panel has rounds in place of waves; open its next round")
        changes = {"follows": study_id, "difficulties": definition.difficulties | difficulties(reader)}
    fields = dict(definition) | changes | wave.model_dump(exclude_none=True)
    return service.create(store, validated(Definition, fields), actor, draft=True, keeps_coding_models=True)
