"""The route that reads a questionnaire file."""

from typing import Annotated

from fastapi import Query, Request
from starlette.concurrency import run_in_threadpool

from fieldwise.auth.access import guarded
from fieldwise.http.bodies import UPLOAD_BYTES
from fieldwise.readers import formats
from fieldwise.readers.questionnaires import Questionnaire
from fieldwise.spreadsheets.uploads import Encoding, uploaded, with_file

router = guarded("files", limit=UPLOAD_BYTES)


@router.post("/v1/questionnaires", openapi_extra=with_file())
async def read_questionnaire(
    request: Request,
    encoding: Annotated[Encoding, Query()] = None,
    rotate: Annotated[list[str] | None, Query(description="none, or the only modules to rotate; repeat it.")] = None,
    hosted: Annotated[bool, Query(description="Leave out what only Qualtrics can show.")] = False,
) -> Questionnaire:
    """Turn a QSF, SurveyJS, CSV, xlsx, SPSS or Stata file into questions for a definition. Nothing is stored."""
    file = await uploaded(request, encoding)

    def read() -> Questionnaire:
        with request.app.state.store.files.take(""):
            return formats.read_questionnaire(file.data, file.name, encoding, rotate or (), hosted)

    return await run_in_threadpool(read)
