"""List a coded question's answers, all of them or one code's."""

import numpy as np

from fieldwise.coding import answers
from fieldwise.coding.schemas import CodedAnswer, CodedAnswerList
from fieldwise.records import frame_cache
from fieldwise.records.store import Store


def coded_answers(
    store: Store, study_id: str, question_id: str, code: int | None, offset: int, limit: int
) -> CodedAnswerList:
    """List the answers in order of arrival. An answer has a code if its check says so, or else if the model does."""
    with frame_cache.with_reader(store, study_id) as (frame, reader):
        number = answers.coded_question(frame.study, question_id)
        coded = frame.coded[number]
        places = np.arange(len(coded))
        if code is not None:
            answers.require_codes(coded.coding, [code], "code")
            places = np.flatnonzero(coded.best_known.is_ticked[:, coded.coding.codeframe.values.index(code)])
        shown = places[offset : offset + limit]
        written = answers.by_number(reader, number, coded.person[shown].tolist())
    listed = [
        CodedAnswer(
            respondent_id=written[person].respondent_id,
            text=written[person].text,
            model_codes=coded.values_of(coded.by_model, place),
            unsure=bool(coded.unsure[place]),
            checked_codes=coded.values_of(coded.by_people, place),
        )
        for place, person in zip(shown.tolist(), coded.person[shown].tolist(), strict=True)
    ]
    return CodedAnswerList(count=len(places), answers=listed)


def counts(store: Store, study_id: str, question_id: str) -> dict[int, int]:
    """Count the answers that each code lists."""
    with frame_cache.reading(store, study_id) as frame:
        coded = frame.coded[answers.coded_question(frame.study, question_id)]
        return dict(zip(coded.coding.codeframe.values, coded.best_known.is_ticked.sum(axis=0).tolist(), strict=True))
