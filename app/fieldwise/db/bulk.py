"""Many rows in one statement whose text never changes, so that neither SQLAlchemy nor the database plans it twice."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import sqlalchemy as sa

from fieldwise.db.engine import to_json


def upsert(connection: sa.Connection, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert rows, or overwrite those that have the same primary key. All rows have the same fields."""
    if not rows:
        return
    names, dialect = tuple(rows[0]), connection.dialect.name
    statement = _upsert(table, names, dialect)
    if dialect == "postgresql":
        connection.exec_driver_sql(statement, (to_json(rows),))
        return
    as_json = [place for place, name in enumerate(names) if isinstance(table.c[name].type, sa.JSON)]
    values = []
    for row in rows:
        fields = [row[name] for name in names]
        for place in as_json:
            if fields[place] is not None:
                fields[place] = to_json(fields[place])
        values.append(tuple(fields))
    connection.exec_driver_sql(statement, values)


@cache
def _upsert(table: sa.Table, names: tuple[str, ...], dialect: str) -> str:
    columns = ", ".join(f'"{name}"' for name in names)
    source = f"VALUES ({', '.join('?' * len(names))})"
    if dialect == "postgresql":
        source = f"SELECT {columns} FROM json_populate_recordset(NULL::{table.name}, %s::json)"
    statement = f"INSERT INTO {table.name} ({columns}) {source}"
    key = [column.name for column in table.primary_key]
    if not set(key) <= set(names):
        return statement
    changes = ", ".join(f'"{name}" = excluded."{name}"' for name in names if name not in key)
    return f"{statement} ON CONFLICT ({', '.join(key)}) DO {f'UPDATE SET {changes}' if changes else 'NOTHING'}"


def among(
    connection: sa.Connection, table: sa.Table, study: int, column: str, values: Sequence[Any], width: int | None = None
) -> Sequence[Any]:
    """A study's rows whose indexed `column` has one of the values; only their first `width` columns, if given."""
    if not values:
        return []
    statement = _among(table, column, width, connection.dialect.name)
    return connection.execute(statement, {"study": study, "values": to_json(values)}).all()


@cache
def _among(table: sa.Table, column: str, width: int | None, dialect: str) -> sa.TextualSelect:
    selected = list(table.c)[:width]
    columns = ", ".join(f't."{each.name}"' for each in selected)
    match = f"FROM json_each(:values) v CROSS JOIN {table.name} t WHERE t.study = :study AND t.{column} = v.value"
    if dialect == "postgresql":
        # OFFSET 0 makes each value its own index look-up, whatever the planner believes about the table's size.
        value = "CAST(v AS integer)" if isinstance(table.c[column].type, sa.Integer) else "v"
        match = (
            "FROM json_array_elements_text(CAST(:values AS json)) v, LATERAL "
            f"(SELECT * FROM {table.name} WHERE study = :study AND {column} = {value} OFFSET 0) t"
        )
    return sa.text(f"SELECT {columns} {match}").columns(*selected)
