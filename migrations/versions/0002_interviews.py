"""Interviews, corrections, erasure and typed tallies."""

import re
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def _partial_index(name: str, table: str, where: str, *columns: str) -> None:
    op.create_index(name, table, list(columns), sqlite_where=sa.text(where), postgresql_where=sa.text(where))


def upgrade() -> None:
    for table, column in (
        ("studies", "lateness"),
        ("studies", "unread"),
        ("studies", "holds"),
        ("answers", "compound"),
        ("people", "later_attributes"),
        ("people", "receipts"),
        ("people", "offer"),
        ("people", "quotas"),
        ("assignments", "stopped"),
    ):
        op.add_column(table, sa.Column(column, sa.JSON(none_as_null=True)))
    for table, added in (
        ("studies", sa.Column("backfilled", sa.Integer())),
        ("studies", sa.Column("router_notice", sa.Text())),
        ("studies", sa.Column("turned_away", sa.BigInteger(), nullable=False, server_default="0")),
        ("people", sa.Column("disposition", sa.Text())),
        ("people", sa.Column("qualified", sa.Boolean(), nullable=False, server_default=sa.true())),
        ("people", sa.Column("price", sa.BigInteger())),
        ("people", sa.Column("planned", sa.Double())),
        ("people", sa.Column("seconds", sa.Double())),
        ("people", sa.Column("left_at", sa.Integer())),
        ("assignments", sa.Column("probability", sa.Double())),
        ("assignments", sa.Column("position", sa.Integer())),
        ("assignments", sa.Column("shown", sa.Boolean(), nullable=False, server_default=sa.true())),
    ):
        op.add_column(table, added)
    _partial_index("ix_assignments_expired", "assignments", "state = 'expired'", "study", "expires_at")
    op.create_index("ix_ledger_study_person", "ledger", ["study", "person"])
    op.create_table(
        "prompts",
        sa.Column("study", sa.Integer(), sa.ForeignKey("studies.pk"), primary_key=True),
        sa.Column("digest", sa.Text(), primary_key=True),
        sa.Column("question", sa.Integer(), nullable=False),
        sa.Column("text", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("queue", sa.Text(), nullable=False),
        sa.Column("due", sa.Double(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("distribution", sa.JSON(none_as_null=True)),
        sa.Column("outcome", sa.Text()),
        sqlite_with_rowid=False,
    )
    _partial_index("ix_prompts_pending", "prompts", "state = 'pending'", "study", "due")
    purges = op.create_table("purges", sa.Column("id", sa.Text(), primary_key=True), sa.Column("study_id", sa.Text()))

    _rename_pinned_models()
    _split_usage()
    _nest_tallies()
    _give_dispositions()
    # People whom the rate limit turned away were never to be stored. That they were turned away is kept.
    refusals = sa.table("refusals", sa.column("rank"), sa.column("detail", sa.Text()), sa.column("call", sa.JSON()))
    nobody = {"respondent_id": "", "assignment_id": "", "attributes": {}, "answers": {}}
    op.execute(refusals.update().where(refusals.c.detail.startswith("too many people ")).values(rank=None, call=nobody))
    op.bulk_insert(purges, [{"id": "upgrade", "study_id": None}])
    # So that a worker looks at each panel again, and gives shares to a round that closed without them.
    op.execute("UPDATE studies SET planned = -1 WHERE pk IN (SELECT study FROM rounds WHERE shares IS NULL)")


def _rename_pinned_models() -> None:
    connection, definitions = (
        op.get_bind(),
        sa.table("definitions", sa.column("study"), sa.column("predictors", sa.JSON())),
    )
    for study, predictors in connection.execute(sa.select(definitions)).all():
        for version in filter(None, predictors["versions"]):
            version["pinned"] = version.pop("frozen")
        connection.execute(definitions.update().where(definitions.c.study == study).values(predictors=predictors))


def _split_usage() -> None:
    connection, json = op.get_bind(), (sa.column(name, sa.JSON()) for name in ("usage", "holds"))
    studies = sa.table("studies", sa.column("pk"), sa.column("backfilled"), sa.column("router_notice"), *json)
    for pk, usage in connection.execute(sa.select(studies.c.pk, studies.c.usage)).all():
        holds = {name: usage.pop(name) for name in ("troubles", "last_error") if name in usage}
        moved = {name: usage.pop(name, None) for name in ("backfilled", "router_notice")}
        connection.execute(studies.update().where(studies.c.pk == pk).values(usage=usage, holds=holds, **moved))


# A key of schema 0001, and its path now. None drops it: nothing reads it any more.
_SUMS = r"\.(n|sum|squares)(\d*)"
_PATHS: dict[str, list[tuple[str, tuple[str, ...] | None]]] = {
    "people": [
        (r"weighted|has:.*", None),
        (r"ineligible:(\d+)", ("ineligible", "{0}")),
        (r"(\d+):(.*)", ("attributes", "{1}", "buckets", "{0}")),
        (r"number:(.*)" + _SUMS, ("attributes", "{0}", "numbers", "{1}", "{2}")),
    ],
    "unit": [],
    "answers": [("cubes", ("cubes", "0")), ("y" + _SUMS, ("y", "{0}", "{1}"))],
    "predicted": [(r"products(\d+)", ("products", "{0}")), (r"(\w+)" + _SUMS, ("{0}", "{1}", "{2}"))],
    "jobs": [(r"(\w+)\.(\w+)", ("{0}", "{1}")), (r"(\w+)", ("states", "{0}"))],
}


def _path(kind: str, key: str) -> list[str]:
    for pattern, path in _PATHS[kind]:
        if found := re.fullmatch(pattern, key):
            steps = [step for step in (each.format(*found.groups()) for each in path or ()) if step]
            return [*steps[:-2], "totals", steps[-1]] if steps[-2:-1] == ["sum"] else steps
    return [key]


def _nest_tallies() -> None:
    connection = op.get_bind()
    tallies = sa.table("tallies", sa.column("study"), sa.column("name"), sa.column("sums", sa.JSON()))
    definitions = sa.table("definitions", sa.column("study"), sa.column("definition", sa.JSON()))
    for study, definition in connection.execute(sa.select(definitions)).all():
        ours = tallies.c.study == study
        for name, sums in connection.execute(sa.select(tallies.c.name, tallies.c.sums).where(ours)).all():
            kind, of, *_ = name.split(":")
            nested: dict[str, Any] = {}
            for key, amount in sums.items():
                if path := _path(kind, key):
                    parent = nested
                    for step in path[:-1]:
                        parent = parent.setdefault(step, {})
                    parent[path[-1]] = amount
            if kind == "unit":  # every answer so far has a weight of 1, in steps of a thousandth
                nested |= {
                    "weights": 1000 * sums.get("answered", 0),
                    "squared_weights": 1000**2 * sums.get("answered", 0),
                }
            if kind == "answers" and definition["questions"][int(of)]["options"]:
                nested.pop("cubes", None)
            connection.execute(tallies.update().where(ours, tallies.c.name == name).values(sums=nested))


def _give_dispositions() -> None:
    """To everyone who has arrived, by the first of these states that any of their assignments has."""
    states = {"open": "in_progress", "expired": "broke_off", "closed": "complete", "screened": "screened_out"}
    for state, disposition in states.items():
        update = """UPDATE people SET disposition = :disposition WHERE disposition IS NULL AND EXISTS (
            SELECT 1 FROM assignments a WHERE a.study = people.study AND a.person = people.person AND a.state = :state
        )"""
        op.execute(sa.text(update).bindparams(state=state, disposition=disposition))
    counts = """SELECT study, disposition, count(*) FROM people
        WHERE disposition IS NOT NULL AND exclusion IS NULL GROUP BY study, disposition"""
    by_study: dict[int, dict[str, int]] = {}
    for study, disposition, count in op.get_bind().execute(sa.text(counts)):
        by_study.setdefault(study, {})[disposition] = count
    tallies = sa.table(
        "tallies", sa.column("study"), sa.column("name"), sa.column("sums", sa.JSON()), sa.column("tick")
    )
    for study, found in by_study.items():
        sums = {"dispositions": found, "qualified": sum(found.values()) - found.get("screened_out", 0)}
        op.execute(tallies.insert().values(study=study, name="interviews", sums=sums, tick=0))
