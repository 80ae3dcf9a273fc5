"""`fieldwise load`: a study from a data file."""

from typing import Annotated, Literal

import typer

from fieldwise.cli import output
from fieldwise.cli.arguments import AsJson, EncodingOption, FileArgument, connect
from fieldwise.cli.fieldwork import show_report
from fieldwise.cli.output import say
from fieldwise.client import Json

app = typer.Typer()

CORRECTING = "Correct what was guessed"
ROLES = "choice, scale, list, number, text, multi, attribute, id, weight, ending or ignore"

IdColumn = Annotated[str | None, typer.Option(help="Or none, to number the rows.", rich_help_panel=CORRECTING)]
WeightColumn = Annotated[str | None, typer.Option(help="Of survey weights; or none.", rich_help_panel=CORRECTING)]
Roles = Annotated[
    list[str] | None, typer.Option("--column", help=f"COLUMN=ROLE: {ROLES}; repeat it.", rich_help_panel=CORRECTING)
]
Missing = Annotated[
    list[str] | None, typer.Option(help="COLUMN=98,99: all its missing values; repeat it.", rich_help_panel=CORRECTING)
]
Values = Annotated[
    list[str] | None,
    typer.Option(help="COLUMN=0..100 for a range, or COLUMN=Low|Middle|High for an order.", rich_help_panel=CORRECTING),
]
Multi = Annotated[
    list[str] | None, typer.Option(help="ID=COLUMN,COLUMN: one multi-select; repeat it.", rich_help_panel=CORRECTING)
]
Unticked = Annotated[
    Literal["none", "not_shown"] | None,
    typer.Option(help="What a multi-select with no value means; not_shown by default.", rich_help_panel=CORRECTING),
]


@app.command(rich_help_panel="Run a study")
def load(
    file: FileArgument,
    study_id: Annotated[str | None, typer.Option("--id", help="By default it comes from the file's name.")] = None,
    title: str | None = None,
    follows: Annotated[str | None, typer.Option(help="The study of the wave before.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what is guessed, and store nothing.")] = False,
    id_column: IdColumn = None,
    weight_column: WeightColumn = None,
    roles: Roles = None,
    missing: Missing = None,
    values: Values = None,
    multi: Multi = None,
    unticked: Unticked = None,
    encoding: EncodingOption = None,
    as_json: AsJson = False,
) -> None:
    """Make a study from an SPSS, Stata, CSV or xlsx file of answers, and show how each column was read."""
    from fieldwise.studies.definitions import id_from

    corrections = {"id_column": id_column, "weight_column": weight_column, "unticked": unticked, "encoding": encoding}
    lists = {"column": roles, "missing": missing, "values": values, "multi": multi}
    study_id = study_id or id_from(file.stem)
    loaded = connect().load(file, study_id, title=title, follows=follows, dry_run=dry_run, **corrections, **lists)
    if as_json:
        return output.print_json(loaded)
    _show_columns(loaded["columns"])
    show_remarks(loaded)
    counts = f"{loaded['questions']:,} questions from {loaded['rows']:,} rows"
    if dry_run:
        return say(f"Dry run, with nothing stored: {counts}. `fieldwise load --help` says how to correct a guess.")
    show_report(loaded["report"], "answers")
    say(f"Created {study_id}, with {counts}. To correct a guess, delete it, and load the file again.")
    weights = " --weights auto" if any(column["role"] == "weight" for column in loaded["columns"]) else ""
    return say(f"Next: `fieldwise tables {study_id}{weights}`, or `fieldwise plan {study_id}`.")


def _show_columns(columns: list[Json]) -> None:
    def role(column: Json) -> str:
        if column["grid"]:
            return f"{column['role']}, in the grid {column['grid']}"
        return f"multi {column['question']}" if column["question"] not in (None, column["name"]) else column["role"]

    rows = (
        (column["name"], role(column), column["answers"], column["values"][:70], ", ".join(column["missing"]))
        for column in columns
    )
    output.table(("column", "read as", "answers", "values", "missing"), rows, words=(1, 3, 4))


def show_remarks(loaded: Json, stderr: bool = False) -> None:
    by_reason: dict[str, list[str]] = {}
    for skipped in loaded["skipped"]:
        by_reason.setdefault(skipped["reason"], []).append(skipped["id"])
    for reason, names in by_reason.items():
        say(f"Left out, since {reason}: {', '.join(names)}", stderr)
    for note in loaded["notes"]:
        say(f"Note on {note['id']}: {note['note']}", stderr)
