"""Routes for analysts."""

from typing import Annotated

from fastapi import Query

from fieldwise.auth.access import STUDY, TheStore, guarded
from fieldwise.estimates import schemas, service

router = guarded("estimates", "analyst")


@router.get(STUDY + "/estimates")
def read_estimates(study_id: str, request: Annotated[schemas.Request, Query()], store: TheStore) -> schemas.Estimates:
    return service.estimates(store, study_id, request)
