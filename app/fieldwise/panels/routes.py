"""Routes for panels. Members are uploaded as a pool, and answer through the ordinary field routes."""

from typing import Annotated

from fastapi import Query, Request, Response
from starlette.concurrency import run_in_threadpool

from fieldwise.auth.access import STUDY, TheCaller, TheStore, guarded
from fieldwise.auth.callers import Role
from fieldwise.http.attachments import attachment
from fieldwise.http.bodies import UPLOAD_BYTES, documented, parse_json
from fieldwise.imports.options import AnswerOptions
from fieldwise.panels import language, results, rounds, schemas, training
from fieldwise.spreadsheets import writing
from fieldwise.spreadsheets.uploads import is_json, uploaded, with_file

router = guarded("panels", limit=UPLOAD_BYTES)
readers = guarded("panels", Role.ANALYST)


@router.post(STUDY + "/panel/training", status_code=202, openapi_extra=with_file(documented(training.Training)))
async def train_panel(
    study_id: str, request: Request, store: TheStore, caller: TheCaller, options: Annotated[AnswerOptions, Query()]
) -> schemas.PanelStatus:
    """Give earlier respondents' attributes and answers. A worker trains on them."""
    file = await uploaded(request, options.encoding)

    def work() -> schemas.PanelStatus:
        with store.files.take(study_id), store.read(study_id) as reader:
            training.panel_of(reader.study)
            if is_json(request):
                options.require_none_for_json()
                read = training.from_json(reader.study, parse_json(file.data))
                notes = list[str]()
            else:
                read, notes = training.from_table(reader, file, options)
        training.submit(store, reader.study, read, caller.id)
        return read_panel(study_id, store, caller).model_copy(update={"notes": notes})

    return await run_in_threadpool(work)


@readers.get(STUDY + "/panel")
def read_panel(study_id: str, store: TheStore, caller: TheCaller) -> schemas.PanelStatus:
    with store.read(study_id) as reader:
        return results.status(reader, caller)


@router.post(STUDY + "/rounds", status_code=201)
def open_round(study_id: str, store: TheStore, caller: TheCaller) -> schemas.Invitations:
    return rounds.open_round(store, study_id, caller.id)


@router.get(STUDY + "/rounds/{number}")
def read_round(study_id: str, number: int, store: TheStore) -> schemas.Invitations:
    return rounds.invitations(store, study_id, number)


@router.post(STUDY + "/rounds/{number}/close")
def close_round(study_id: str, number: int, store: TheStore, caller: TheCaller) -> schemas.Round:
    return rounds.close_round(store, study_id, number, caller.id)


@readers.get(STUDY + "/panel/shares")
def read_predicted_shares(study_id: str, store: TheStore, caller: TheCaller) -> schemas.Shares:
    return results.shares(store, study_id, caller)


@readers.get(STUDY + "/panel/members")
def read_predicted_answers(
    study_id: str,
    store: TheStore,
    caller: TheCaller,
    offset: Annotated[int, Query(ge=0)] = 0,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
) -> schemas.MemberPage:
    return results.members(store, study_id, caller, offset, limit)


@readers.get(STUDY + "/panel/members.csv", response_class=Response)
def export_predicted_answers(study_id: str, store: TheStore, caller: TheCaller) -> Response:
    rows = writing.csv_chunks(results.member_table(store, study_id, caller))
    with store.files.take(study_id):
        return attachment(rows, f"{study_id}-members.csv")


@router.get(STUDY + "/panel/sequences.jsonl", response_class=Response)
def export_training_sequences(study_id: str, store: TheStore) -> Response:
    """Chat examples on which to fine-tune a language model."""
    with store.files.take(study_id):
        with store.read(study_id) as reader:
            answers = training.earlier(reader.connection, reader.row.pk).answers
        return attachment(language.sequences(reader.study.questions, answers), f"{study_id}-sequences.jsonl")
