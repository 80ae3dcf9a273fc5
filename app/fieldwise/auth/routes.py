"""Making, listing and revoking a study's keys."""

from fastapi import Request
from pydantic import BaseModel

from fieldwise.auth import service
from fieldwise.auth.access import STUDY, TheCaller, TheStore, guarded
from fieldwise.http.addresses import base_url
from fieldwise.http.replies import Outcome
from fieldwise.values import Name, Schema

router = guarded("keys")


class NewKey(Schema):
    role: service.StudyRole
    label: Name | None = None


class KeyList(BaseModel):
    keys: list[service.ListedKey]


@router.post(STUDY + "/keys", status_code=201, response_model_exclude_none=True)
def create_key(study_id: str, body: NewKey, request: Request, store: TheStore, caller: TheCaller) -> service.CreatedKey:
    """The key is shown in this reply only."""
    return service.create(store, study_id, body.role, body.label or "", caller.id, base_url(request))


@router.get(STUDY + "/keys")
def list_keys(study_id: str, store: TheStore) -> KeyList:
    return KeyList(keys=service.listing(store, study_id))


@router.delete(STUDY + "/keys/{key_id}")
def revoke_key(study_id: str, key_id: str, store: TheStore, caller: TheCaller) -> Outcome:
    service.revoke(store, study_id, key_id, caller.id)
    return Outcome(status="revoked")
