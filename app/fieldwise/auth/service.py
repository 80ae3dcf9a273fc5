"""Keys. They are long and random, so a plain hash is enough to store them safely."""

import hashlib
import hmac
import secrets
import time
from typing import Literal

import sqlalchemy as sa
from pydantic import BaseModel, Field

from fieldwise.auth.callers import Caller, Role
from fieldwise.db.tables import keys, studies
from fieldwise.errors import NotFound, Unauthorized, quoted
from fieldwise.records.store import Store
from fieldwise.records.transaction import StudyTransaction
from fieldwise.values import timestamp

StudyRole = Literal["field", "public", "analyst", "checker", "preview"]

BAD_KEY = "send a valid key as `Authorization: Bearer KEY`"
PREVIEW_PARAMETER = "preview_key"
SETTINGS_KEY = "admin"  # This is the id of the key given in FIELDWISE_ADMIN_KEY.


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def settings_key(store: Store, secret: str) -> Caller | None:
    given = store.settings.admin_key
    matches = given and hmac.compare_digest(given.get_secret_value().encode(), secret.encode())
    return Caller(SETTINGS_KEY, Role.ADMIN, None) if matches else None


def identify(store: Store, secret: str) -> Caller:
    return settings_key(store, secret) or stored_key(store, keys.c.digest == digest(secret))[0]


def identify_even_if_revoked(store: Store, secret: str, study_id: str) -> Caller:
    """Identify a field call's key, even if it is revoked. The call's batch then refuses it, and lists the call."""
    return stored_key(store, keys.c.digest == digest(secret), revoked_in=study_id)[0]


def key_ids(tx: StudyTransaction) -> set[str]:
    return set(tx.connection.scalars(sa.select(keys.c.id).where(keys.c.study == tx.row.pk)))


def stored_key(store: Store, condition: sa.ColumnElement[bool], revoked_in: str | None = None) -> tuple[Caller, str]:
    """Find the valid key that meets the condition, and return its caller and its digest.

    A revoked key is accepted only if it belongs to the study `revoked_in`.
    """
    study_id = studies.c.id.label("study_id")
    query = sa.select(keys.c.id, keys.c.role, study_id, keys.c.digest, keys.c.revoked_at).outerjoin(studies)
    with store.database.read(field=revoked_in is not None) as connection:
        row = connection.execute(query.where(condition)).first()
    if row is None or (row.revoked_at and (revoked_in is None or row.study_id != revoked_in)):
        raise Unauthorized(BAD_KEY)
    # A key in the settings replaces the generated one.
    if row.role == Role.ADMIN and store.settings.admin_key:
        raise Unauthorized(BAD_KEY)
    return Caller(row.id, Role(row.role), row.study_id), row.digest


class KeyDescription(BaseModel):
    id: str
    role: str
    label: str


class CreatedKey(KeyDescription):
    key: str
    link: str | None = Field(None, description="For a preview key: the address that opens the preview.")


class ListedKey(KeyDescription):
    created_at: str
    revoked: bool


def _insert(connection: sa.Connection, role: str, study: int | None, label: str = "") -> CreatedKey:
    key_id = secrets.token_hex(6)
    secret = f"fw_{role}_{secrets.token_urlsafe(24)}"
    row = {"id": key_id, "study": study, "role": role, "label": label, "digest": digest(secret)}
    connection.execute(sa.insert(keys).values(**row, created_at=time.time()))
    return CreatedKey(id=key_id, role=role, label=label, key=secret)


def generate_admin_key(store: Store, replace: bool = False) -> str | None:
    """Make a new admin key, unless there is one already."""
    live = (keys.c.role == "admin") & keys.c.revoked_at.is_(None)
    with store.database.write() as connection:
        if not store.database.sqlite:
            connection.execute(sa.text("LOCK TABLE keys IN SHARE ROW EXCLUSIVE MODE"))
        if replace:
            connection.execute(sa.update(keys).where(live).values(revoked_at=time.time()))
        elif connection.scalar(sa.select(keys.c.id).where(live)):
            return None
        return _insert(connection, "admin", None).key


def create(store: Store, study_id: str, role: StudyRole, label: str, actor: str, base_url: str = "") -> CreatedKey:
    with store.write(study_id) as tx:
        made = _insert(tx.connection, role, tx.row.pk, label)
        tx.audit(actor, "create key", id=made.id, role=role)
        tx.revise()
    if role == "preview":
        made.link = f"{base_url}/s/{study_id}?{PREVIEW_PARAMETER}={made.key}"
    return made


def listing(store: Store, study_id: str) -> list[ListedKey]:
    with store.read(study_id) as reader:
        rows = reader.connection.execute(
            sa.select(keys).where(keys.c.study == reader.row.pk).order_by(keys.c.created_at)
        )
        return [
            ListedKey(
                id=r.id, role=r.role, label=r.label, created_at=timestamp(r.created_at), revoked=bool(r.revoked_at)
            )
            for r in rows
        ]


def revoke(store: Store, study_id: str, key_id: str, actor: str) -> None:
    with store.write(study_id) as tx:
        if key_id not in tx.study.keys:
            raise NotFound(f"the study has no live key {quoted(key_id)}; list its keys for their ids")
        tx.connection.execute(sa.update(keys).where(keys.c.id == key_id).values(revoked_at=tx.now))
        tx.audit(actor, "revoke key", id=key_id)
        tx.revise()
