"""The routes that import people, predictions and answers."""

from functools import partial
from typing import Annotated

from fastapi import Query, Request
from starlette.concurrency import run_in_threadpool

from fieldwise.auth.access import STUDY, TheCaller, TheStore, guarded
from fieldwise.http.bodies import UPLOAD_BYTES, documented, parse_json
from fieldwise.imports import applying, people, responses
from fieldwise.imports.options import AnswerImport, ImportOptions, PoolImport
from fieldwise.records.store import StudyReader
from fieldwise.spreadsheets.uploads import is_json, uploaded, with_file

router = guarded("files", limit=UPLOAD_BYTES)


@router.post(STUDY + "/pool", openapi_extra=with_file(documented(people.Pool)))
async def upload_pool(
    study_id: str, request: Request, store: TheStore, caller: TheCaller, options: Annotated[PoolImport, Query()]
) -> applying.Report:
    file = await uploaded(request, options.encoding)

    def read(reader: StudyReader) -> applying.Import:
        if not is_json(request):
            return people.pool_from_table(reader, file, options)
        options.require_none_for_json()
        return people.pool(reader.study, people.listed(parse_json(file.data), "people"))

    return await run_in_threadpool(applying.run, store, study_id, read, options, caller.id)


@router.post(STUDY + "/predictions", openapi_extra=with_file(documented(people.Predictions)))
async def supply_predictions(
    study_id: str, request: Request, store: TheStore, caller: TheCaller, options: Annotated[ImportOptions, Query()]
) -> applying.Report:
    file = await uploaded(request, options.encoding)

    def read(reader: StudyReader) -> applying.Import:
        if not is_json(request):
            return people.predictions_from_table(reader, file, options)
        options.require_none_for_json()
        return people.predictions(reader, people.listed(parse_json(file.data), "predictions"))

    return await run_in_threadpool(applying.run, store, study_id, read, options, caller.id)


@router.post(STUDY + "/responses/import", openapi_extra=with_file())
async def import_answers(
    study_id: str, request: Request, store: TheStore, caller: TheCaller, options: Annotated[AnswerImport, Query()]
) -> applying.Report:
    """Load answers from a platform's export or a plain table. They are charged like late ones."""
    read = partial(responses.read, file=await uploaded(request, options.encoding), options=options)
    return await run_in_threadpool(applying.run, store, study_id, read, options, caller.id)
