"""A dashboard session stands in for a key, and ends when that key does."""

import hmac
import secrets

import sqlalchemy as sa

from fieldwise.auth import service
from fieldwise.auth.callers import Caller, Role
from fieldwise.auth.service import digest
from fieldwise.db.tables import keys, sessions
from fieldwise.errors import Unauthorized
from fieldwise.records.store import Store

COOKIE = "fieldwise_session"
SECONDS = 12 * 3600


def signed(token: str, text: str) -> str:
    return hmac.new(token.encode(), text.encode(), "sha256").hexdigest()


def start(store: Store, secret: str) -> str:
    key = service.identify(store, secret)
    token = secrets.token_urlsafe(32)
    now = store.clock()
    key.require((Role.ANALYST, Role.CHECKER), None)
    row = {"digest": digest(token), "proof": signed(token, digest(secret)), "key": key.id, "expires_at": now + SECONDS}
    with store.database.write() as connection:
        connection.execute(sa.delete(sessions).where(sessions.c.expires_at < now))
        connection.execute(sa.insert(sessions).values(row))
    return token


def key_of(store: Store, token: str) -> Caller:
    with store.database.read() as connection:
        live = (sessions.c.digest == digest(token)) & (sessions.c.expires_at > store.clock())
        row = connection.execute(sa.select(sessions).where(live)).first()
    if row is None:
        raise Unauthorized("sign in again")
    if row.key == service.SETTINGS_KEY and store.settings.admin_key:
        key = Caller(row.key, Role.ADMIN, None)
        hashed = digest(store.settings.admin_key.get_secret_value())
    else:
        key, hashed = service.stored_key(store, keys.c.id == row.key)
    if not hmac.compare_digest(row.proof, signed(token, hashed)):  # The operator has changed the admin key.
        raise Unauthorized("sign in again")
    return key


def end(store: Store, token: str) -> None:
    with store.database.write() as connection:
        connection.execute(sa.delete(sessions).where(sessions.c.digest == digest(token)))
