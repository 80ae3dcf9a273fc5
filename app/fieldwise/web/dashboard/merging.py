"""Two admins can have one form open. Each one's edits are applied to the study as it is now, or are refused."""

import json
from collections.abc import Callable, Hashable

from fieldwise.auth.service import digest
from fieldwise.errors import Conflict
from fieldwise.studies.layout import Layout
from fieldwise.web.dashboard.forms import Typed


def _conflict(what: str) -> Conflict:
    return Conflict(f"Someone else has changed {what} since you opened this page. Open it again to see their change.")


def require_unchanged(what: str, was: str, sent: str, now: str) -> None:
    """Refuse an edit to a field that someone else has changed in another way."""
    if now not in (was, sent):
        raise _conflict(what)


def options_fingerprint(study: Layout) -> str:
    options = [
        [question.id, [[option.value, option.label] for option in question.options]] for question in study.questions
    ]
    return f"as of {digest(json.dumps(options))}"


def require_same_options(study: Layout, opened: Typed) -> None:
    """Refuse a typed condition if the options have changed meanwhile, since it names them by their values."""
    if opened.get("options") not in (None, options_fingerprint(study)):
        raise _conflict("the questions' options")


def merged_rows(
    table: str, was: list[Typed], sent: list[Typed], now: list[Typed], key: Callable[[Typed], Hashable]
) -> list[Typed]:
    """Merge an edited table with its present rows.

    `was` and `sent` have the form's rows by position, with the empty ones. `key` finds a row in `now`.
    """
    if [row for row in was if any(row.values())] == now:
        return [row for row in sent if any(row.values())]
    rows = {key(row): row for row in now}
    added = []
    for old, new in zip(was, sent, strict=True):
        current = rows.get(key(old))
        what = f"the {table} “{next(iter(old.values()))}”"
        if old == new:
            continue
        if not any(old.values()):
            added += [] if new in now else [new]
        elif not any(new.values()):
            if current not in (None, old):
                raise _conflict(what)
            rows.pop(key(old), None)
        elif current is None:
            raise _conflict(what)
        else:
            edited = {column: value for column, value in new.items() if value != old[column]}
            for column, value in edited.items():
                require_unchanged(what, old[column], value, current[column])
            rows[key(old)] = current | edited
    return [*rows.values(), *added]
