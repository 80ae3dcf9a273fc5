"""The schema. Times are seconds since 1970, and money is whole millionths.

Questions and units are numbered by their place in the definition, which only ever grows, and people by their order of
arrival in their study. So nothing but `study` changes when a study moves to another database.
"""

from typing import Any

import sqlalchemy as sa
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, Text

metadata = sa.MetaData(naming_convention={"ix": "ix_%(table_name)s_%(column_0_N_name)s"})

JsonColumn = sa.JSON(none_as_null=True)
Bytewise = Text().with_variant(Text(collation="C"), "postgresql")
Serial = BigInteger().with_variant(Integer(), "sqlite")


def _required(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _keyed(name: str, key: dict[str, Any], *rest: Any) -> sa.Table:
    """Define a table whose primary key is the study and then `key`."""
    study: Column[int] = Column("study", sa.ForeignKey("studies.pk"), primary_key=True)
    parts = [Column(part, kind, primary_key=True, autoincrement=False) for part, kind in key.items()]
    return sa.Table(name, metadata, study, *parts, *rest, sqlite_with_rowid=False)


def _log(name: str, *rest: Any) -> sa.Table:
    """Define a table of a study's events, in order."""
    study: Column[int] = Column("study", sa.ForeignKey("studies.pk"), nullable=False, index=True)
    return sa.Table(name, metadata, Column("pk", Serial, primary_key=True), study, _required("at", Double), *rest)


def _partial(name: str, where: str, *columns: str) -> sa.Index:
    return sa.Index(name, *columns, sqlite_where=sa.text(where), postgresql_where=sa.text(where))


studies = sa.Table(
    "studies",
    metadata,
    Column("pk", Integer, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    _required("secret", Text),
    _required("created_at", Double),
    _required("revision", Integer),  # This counts changes to the definition, the predictors and the keys.
    _required("tick", BigInteger),  # This counts every write.
    _required("planned", BigInteger),  # Pools have been planned up to this tick.
    _required("state", Text),
    _required("budget", BigInteger),
    _required("spent", BigInteger),
    _required("reserved", BigInteger),
    _required("people", Integer),
    _required("erased", Integer),
    Column("next_expiry", Double),
    _required("usage", JsonColumn),
    Column("targets", JsonColumn),
    Column("lateness", JsonColumn),
    Column("unread", JsonColumn),  # These are the names of fields that calls have sent in vain.
    Column("holds", JsonColumn),
    Column("backfilled", Integer),  # While a new predictor version catches up, this is the last person seen to.
    Column("router_notice", Text),
    Column("turned_away", BigInteger, nullable=False, server_default="0"),
    Column("coded", BigInteger),  # While a model codes open answers, they have been queued for it up to this tick.
    sqlite_autoincrement=True,
)

# Apart from `studies`, so that a write does not copy a large definition along with the counters.
definitions = _keyed(
    "definitions",
    {},
    _required("edition", Integer),
    _required("definition", JsonColumn),
    _required("predictors", JsonColumn),
    Column("codings", JsonColumn),
)

keys = sa.Table(
    "keys",
    metadata,
    Column("id", Text, primary_key=True),
    Column("study", sa.ForeignKey("studies.pk"), index=True),
    _required("role", Text),
    _required("label", Text),
    Column("digest", Text, nullable=False, unique=True),
    _required("created_at", Double),
    Column("revoked_at", Double),
)

sessions = sa.Table(
    "sessions",
    metadata,
    Column("digest", Text, primary_key=True),
    _required("proof", Text),
    _required("key", Text),
    _required("expires_at", Double),
)

people = _keyed(
    "people",
    {"person": Integer},
    _required("id", Text),
    _required("rank", Bytewise),  # See `Study.rank`.
    _required("origin", Text),
    _required("attributes", JsonColumn),
    Column("history", JsonColumn),
    Column("ineligible", JsonColumn),  # See `records.runs`.
    Column("weight", Double),
    Column("exclusion", Text),
    Column("token", Text),
    Column("last_post", Text),
    _required("created_at", Double),
    _required("tick", BigInteger),
    Column("later_attributes", JsonColumn),
    Column("receipts", JsonColumn),
    Column("disposition", Text),
    Column("qualified", Boolean, nullable=False, server_default=sa.true()),
    Column("offer", JsonColumn),
    Column("quotas", JsonColumn),
    Column("price", BigInteger),
    Column("planned", Double),
    Column("seconds", Double),
    Column("left_at", Integer),
    Column("arms", JsonColumn),
    Column("moved_at", Double),
    Column("barred", JsonColumn),
    Column("former", Text),
    Column("ending", Text),
    Column("was_brought_back", Boolean, nullable=False, server_default=sa.false()),
    Column("withheld_attributes", JsonColumn),
    Column("withheld_answers", JsonColumn),
    Column("file", JsonColumn),
    Column("waiting", JsonColumn),
    # Without `study`, here and for `request`: given both, a planner with stale statistics scans the primary key.
    sa.Index(None, "rank", unique=True),
)

erased = _keyed("erased", {"rank": Bytewise}, sa.Index(None, "rank", unique=True))

assignments = _keyed(
    "assignments",
    {"person": Integer, "unit": Integer},
    _required("id", Text),
    _required("state", Text),
    _required("source", Text),
    _required("size", Integer),  # The unit had this many questions when it was assigned.
    _required("price", BigInteger),
    _required("assigned_at", Double),
    _required("expires_at", Double),
    Column("closed_at", Double),
    _required("late", Boolean),
    _required("refunded", Boolean),
    Column("stopped", JsonColumn),  # These questions of the unit had no weight, and were left out.
    Column("probability", Double),
    Column("position", Integer),
    Column("shown", Boolean, nullable=False, server_default=sa.true()),
    _partial("ix_assignments_open", "state = 'open'", "study", "expires_at"),
    _partial("ix_assignments_expired", "state = 'expired'", "study", "expires_at"),
)

answers = _keyed(
    "answers",
    {"person": Integer, "question": Integer, "revision": Integer},
    Column("value", Double),
    Column("skip", Text),
    _required("source", Text),
    _required("at", Double),
    Column("compound", JsonColumn),
)

predictions = _keyed(
    "predictions",
    {"person": Integer, "question": Integer, "version": Integer},
    _required("state", Text),
    _required("queue", Bytewise),
    _required("priority", Integer),
    _required("due", Double),
    _required("attempts", Integer),
    Column("route", JsonColumn),
    Column("request", Text),
    Column("value", Double),
    Column("distribution", JsonColumn),
    Column("outcome", Text),
    _required("input_tokens", Integer),
    _required("output_tokens", Integer),
    _partial("ix_predictions_pending", "state = 'pending'", "study", "queue", "priority", "due"),
    _partial("ix_predictions_request", "request IS NOT NULL", "request"),
)

# Predictions that belong to no one person: a panel's members share one if they have given the same answers.
prompts = _keyed(
    "prompts",
    {"digest": Text},
    _required("question", Integer),
    _required("text", JsonColumn),
    _required("state", Text),
    _required("queue", Text),
    _required("due", Double),
    _required("attempts", Integer),
    Column("distribution", JsonColumn),
    Column("outcome", Text),
    _partial("ix_prompts_pending", "state = 'pending'", "study", "due"),
)

# These two are about open answers. `records.code_rows` describes their columns.
model_codes = _keyed(
    "model_codes",
    {"person": Integer, "question": Integer},
    _required("digest", BigInteger),
    _required("tick", BigInteger),
    _required("state", Text),
    _required("queue", Text),
    _required("due", Double),
    _required("attempts", Integer),
    Column("outcome", Text),
    Column("model", Text),
    _required("edition", Integer),
    _required("codes", JsonColumn),
    _required("unsure", Boolean),
    _partial("ix_model_codes_pending", "state = 'pending'", "study", "due"),
    sa.Index(None, "digest"),
)
checks = _keyed(
    "checks",
    {"person": Integer, "question": Integer},
    _required("digest", BigInteger),
    _required("tick", BigInteger),
    _required("rate", Double),
    _required("place", Double),
    _required("entered", BigInteger),
    _required("held_until", Double),
    _required("held_edition", Integer),
    Column("holder", Text),
    _required("history", JsonColumn),
)

tallies = _keyed("tallies", {"name": Text}, _required("sums", JsonColumn), _required("tick", BigInteger))

ledger = _log(
    "ledger",
    Column("person", Integer),
    _required("unit", Integer),
    _required("kind", Text),
    _required("amount", BigInteger),
    sa.Index(None, "study", "person"),
)
audit = _log("audit", _required("actor", Text), _required("action", Text), _required("detail", JsonColumn))
refusals = _log(
    "refusals", Column("rank", Text), _required("route", Text), _required("detail", Text), _required("call", JsonColumn)
)
progress = _log("progress", _required("spent", BigInteger), Column("margin", Double), Column("human_margin", Double))

# An accepted import waits here, in chunks, until it has been applied.
imports = _keyed(
    "imports",
    {"batch": Text, "chunk": Integer},
    _required("kind", Text),
    _required("rows", JsonColumn),
    _required("accepted", Boolean),
    _required("at", Double),
)

panels = _keyed(
    "panels",
    {},
    _required("state", Text),
    _required("upload", Text),  # This tells one set of training answers from the next.
    _required("claimed_until", Double),
    Column("detail", Text),
    _required("training", JsonColumn),
    Column("model", JsonColumn),
)
rounds = _keyed(
    "rounds",
    {"number": Integer},
    _required("question", Integer),
    _required("gain", Double),
    _required("invited", Integer),
    _required("opened_at", Double),
    Column("closed_at", Double),
    Column("shares", JsonColumn),  # These were the targets' predicted shares when the round closed.
)

# The last fit for borrowing. It has no bearing on `studies.tick`, since the rows can always give it again.
fits = _keyed(
    "fits",
    {},
    _required("tick", BigInteger),  # The rows were fitted as they stood at this tick.
    _required("people", Integer),
    _required("claimed_until", Double),
    _required("rests_until", Double),
    _required("other_answers", Boolean),
    Column("failure", Text),
    Column("gains", JsonColumn),
    Column("model", Text),
)

# Deletions whose rows may still be in SQLite's log.
purges = sa.Table("purges", metadata, Column("id", Text, primary_key=True), Column("study_id", Text))

# PostgreSQL does not check these tables' foreign keys, since that would take most of an import's time. Their rows are
# written under their study's lock, and with their person's row, which is checked.
UNCHECKED = (assignments, answers)

# These hold all that is known of a person. Their own row comes last.
BY_PERSON = (model_codes, checks, predictions, answers, assignments, people)
BY_STUDY = [table for table in metadata.sorted_tables if "study" in table.c]
