"""The route that sends an export."""

from typing import Annotated

from fastapi import Query, Request, Response

from fieldwise.auth.access import STUDY, TheCaller, TheStore, guarded
from fieldwise.auth.callers import Role
from fieldwise.exports.downloads import ExportRequest, download
from fieldwise.http.addresses import base_url

router = guarded("files", Role.ANALYST)


@router.get(STUDY + "/exports/{name}", response_class=Response)
def export(
    study_id: str,
    name: str,
    request: Request,
    store: TheStore,
    caller: TheCaller,
    asked: Annotated[ExportRequest, Query()],
) -> Response:
    """A table such as answers-wide.csv, a report such as tables.xlsx, or dataset.zip.

    An analyst's key can read the reports, the estimates and the codebook.
    """
    return download(store, study_id, name, caller, asked, base_url(request))
