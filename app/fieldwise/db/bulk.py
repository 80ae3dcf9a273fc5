"""Many rows in one statement whose text never changes, so that neither SQLAlchemy nor the database plans it twice."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import chain
from operator import itemgetter
from typing import Any

import psycopg
import sqlalchemy as sa

from fieldwise.db.engine import to_json

COPY_FROM = 20  # For fewer rows than this, the extra round trip of COPY costs more than it saves.


def upsert(connection: sa.Connection, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert rows, or overwrite those that have the same primary key. All have the same two or more fields."""
    _send(connection, table, rows, _upsert)


def update(connection: sa.Connection, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Set some fields of rows, whose first field is the primary key."""
    _send(connection, table, rows, _update)


def _send(
    connection: sa.Connection, table: sa.Table, rows: Sequence[Mapping[str, Any]], statement: Callable[..., str]
) -> None:
    if not rows:
        return
    names = tuple(rows[0])
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(statement(table, names, 0), (to_json(rows),))
        return
    # SQLite's executemany gives up the interpreter at every row. Sizes are powers of two, so that few are prepared.
    as_json = [place for place, name in enumerate(names) if isinstance(table.c[name].type, sa.JSON)]
    start = 0
    fields = itemgetter(*names)
    while start < len(rows):
        size = min(1 << (len(rows) - start).bit_length() - 1, 256)
        values = list(chain.from_iterable(map(fields, rows[start : start + size])))
        for place in as_json:
            values[place :: len(names)] = [
                None if value is None else to_json(value) for value in values[place :: len(names)]
            ]
        connection.exec_driver_sql(statement(table, names, size), tuple(values))
        start += size


def insert(connection: sa.Connection, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert rows that are known to be new, with their fields in the same order.

    PostgreSQL takes many faster by COPY.
    """
    if connection.dialect.name != "postgresql" or len(rows) < COPY_FROM:
        return upsert(connection, table, rows)
    kinds = [_copy_type(table.c[name].type) for name in rows[0]]
    columns = ", ".join(f'"{name}"' for name in rows[0])
    with connection.connection.cursor() as cursor:  # type: ignore[attr-defined]
        try:
            with cursor.copy(f"COPY {table.name} ({columns}) FROM STDIN (FORMAT BINARY)") as copy:
                copy.set_types(kinds)
                for row in rows:
                    copy.write_row(tuple(row.values()))
        except psycopg.OperationalError as error:
            raise sa.exc.OperationalError(None, None, error) from error
    return None


def insert_alike(
    connection: sa.Connection,
    table: sa.Table,
    owners: Sequence[Mapping[str, Any]],
    patterns: Sequence[Mapping[str, Any]],
    places: Sequence[Sequence[int]],
    joined: str = "",
) -> None:
    """Insert new rows that repeat a few patterns. The database spreads them out, which is several times as quick.

    Each owner gets a row for each pattern whose place is in its list of `places`. The owner's fields replace the
    pattern's, except that the text in the column `joined` is the owner's followed by the pattern's.
    """
    if not patterns:
        return
    statement = _insert_alike(table, tuple(owners[0]), tuple(patterns[0]), joined, connection.dialect.name)
    with_places = [{**owner, "places": listed} for owner, listed in zip(owners, places, strict=True)]
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(statement, (to_json(patterns), to_json(with_places)))
        return
    # SQLite may round a number that it reads from JSON, so the patterns go as parameters into a table of their own.
    scratch = _scratch(table, tuple(patterns[0]))
    connection.execute(sa.schema.CreateTable(scratch, if_not_exists=True))
    upsert(connection, scratch, [{"place": place, **pattern} for place, pattern in enumerate(patterns)])
    connection.exec_driver_sql(statement, (to_json(with_places),))
    connection.execute(sa.delete(scratch))


@cache
def _scratch(table: sa.Table, names: tuple[str, ...]) -> sa.Table:
    place = sa.Column("place", sa.Integer, primary_key=True)
    columns = (sa.Column(name, table.c[name].type) for name in names)
    return sa.Table(f"{table.name}_patterns", sa.MetaData(), place, *columns, prefixes=["TEMPORARY"])


@cache
def _insert_alike(table: sa.Table, own: tuple[str, ...], names: tuple[str, ...], joined: str, dialect: str) -> str:
    values = {name: f'p."{name}"' for name in names} | {name: f'o."{name}"' for name in own}
    if joined:
        values[joined] = f'o."{joined}" || p."{joined}"'
    columns = ", ".join(f'"{name}"' for name in values)
    select = f"INSERT INTO {table.name} ({columns}) SELECT {', '.join(values.values())}"
    if dialect == "postgresql":
        kinds = ", ".join(f'"{name}" {_copy_type(table.c[name].type)}' for name in own)
        return (
            f"WITH patterns AS MATERIALIZED (SELECT * FROM json_populate_recordset(NULL::{table.name}, %s::json) "
            f"WITH ORDINALITY) {select} FROM json_to_recordset(%s::json) o({kinds}, places int[]) "
            "CROSS JOIN unnest(o.places) place JOIN patterns p ON p.ordinality = place + 1"
        )
    fields = ", ".join(f"json_extract(value, '$.{name}') AS \"{name}\"" for name in (*own, "places"))
    return (
        f"WITH o AS MATERIALIZED (SELECT {fields} FROM json_each(?)) {select} FROM o CROSS JOIN json_each(o.places) "
        f"listed CROSS JOIN {table.name}_patterns p ON p.place = listed.value"
    )


def _copy_type(kind: Any) -> str:
    names = (
        (sa.BigInteger, "int8"),
        (sa.Integer, "int4"),
        (sa.Double, "float8"),
        (sa.Boolean, "bool"),
        (sa.JSON, "json"),
    )
    return next((name for sql_type, name in names if isinstance(kind, sql_type)), "text")


def _source(table: sa.Table, names: tuple[str, ...], size: int) -> tuple[str, str]:
    """Write the SQL for the columns and for `size` rows of parameters.

    With a size of 0, one JSON parameter holds all.
    """
    columns = ", ".join(f'"{name}"' for name in names)
    if size:
        return columns, "VALUES " + ", ".join([f"({', '.join('?' * len(names))})"] * size)
    return columns, f"SELECT {columns} FROM json_populate_recordset(NULL::{table.name}, %s::json)"


@cache
def _update(table: sa.Table, names: tuple[str, ...], size: int) -> str:
    columns, source = _source(table, names, size)
    key, *others = names
    changes = ", ".join(f'"{name}" = v."{name}"' for name in others)
    return (
        f"WITH v({columns}) AS ({source}) UPDATE {table.name} SET {changes} FROM v WHERE {table.name}.{key} = v.{key}"
    )


@cache
def _upsert(table: sa.Table, names: tuple[str, ...], size: int) -> str:
    columns, source = _source(table, names, size)
    statement = f"INSERT INTO {table.name} ({columns}) {source}"
    key = [column.name for column in table.primary_key]
    if not set(key) <= set(names):
        return statement
    changes = ", ".join(f'"{name}" = excluded."{name}"' for name in names if name not in key)
    return f"{statement} ON CONFLICT ({', '.join(key)}) DO {f'UPDATE SET {changes}' if changes else 'NOTHING'}"


def among(
    connection: sa.Connection,
    column: sa.Column[Any],
    values: Sequence[Any],
    study: int | None = None,
    through: str = "",
) -> Sequence[Any]:
    """Read the rows whose indexed `column` has one of the values.

    With `through`, read only the columns up to that one.
    """
    if not values:
        return []
    value = "CAST(v.value AS integer)" if isinstance(column.type, sa.Integer) else "v.value"
    of_study = "" if study is None else "study = :study AND "
    where = f"{of_study}t.{column.name} = {value}"
    statement = _among(column.table, where, through, connection.dialect.name)
    return connection.execute(statement, {"study": study, "values": to_json(values)}).all()


def of_people(connection: sa.Connection, table: sa.Table, people: Sequence[tuple[int, int]]) -> Sequence[Any]:
    """Read the rows of people in any studies. Each is given as a study and their number in it."""
    if not people:
        return []
    dialect = connection.dialect.name
    part = (
        "CAST(CAST(v.value AS json) ->> {} AS integer)" if dialect == "postgresql" else "json_extract(v.value, '$[{}]')"
    )
    statement = _among(table, f"study = {part.format(0)} AND person = {part.format(1)}", "", dialect)
    return connection.execute(statement, {"values": to_json(people)}).all()


def lock_free(connection: sa.Connection, column: sa.Column[str], values: Sequence[str]) -> Sequence[Any]:
    """Read and lock rows as `among` finds them, leaving out those that another transaction has locked."""
    lock = "FOR NO KEY UPDATE SKIP LOCKED"
    statement = _among(column.table, f"t.{column.name} = v.value", "", connection.dialect.name, lock)
    return connection.execute(statement, {"values": to_json(values)}).all()


@cache
def _among(table: sa.Table, where: str, through: str, dialect: str, lock: str = "") -> sa.TextualSelect:
    selected = list(table.c)[: table.c.keys().index(through) + 1 if through else None]
    columns = ", ".join(f't."{column.name}"' for column in selected)
    match = f"FROM json_each(:values) v CROSS JOIN {table.name} t WHERE {where}"
    if dialect == "postgresql":
        # OFFSET 0 makes each value its own index look-up, whatever the planner believes about the table's size.
        lookup = f"SELECT * FROM {table.name} t WHERE {where} OFFSET 0 {lock}"
        match = f"FROM json_array_elements_text(CAST(:values AS json)) v(value), LATERAL ({lookup}) t"
    return sa.text(f"SELECT {columns} {match}").columns(*selected)
