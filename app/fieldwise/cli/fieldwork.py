"""An admin's daily work, against a running service. FIELDWISE_URL and FIELDWISE_ADMIN_KEY say where and who."""

import json
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from fieldwise.cli import output
from fieldwise.cli.arguments import (
    AsJson,
    EncodingOption,
    FileArgument,
    IdPrefixOption,
    Minus99Option,
    StudyId,
    amounts,
    connect,
)
from fieldwise.cli.output import say
from fieldwise.client import Json
from fieldwise.errors import Invalid

app = typer.Typer()
command = partial(app.command, rich_help_panel="Run a study")

_SOURCES = {"adapting": "adapting", "borrowing": "attributes and other answers", "predictions": "the LLM"}
_OF_A_FILE = ("questions", "modules", "experiments", "qualtrics_only", "screen_out_if", "skipped", "notes")
FIT_DUE = "; a newer fit is due, and will move the figures a little"

Rotate = Annotated[
    list[str] | None, typer.Option(help="none, to run it as authored; or a module to rotate. Repeat it.")
]
Where = Annotated[list[str] | None, typer.Option(help="ATTRIBUTE:VALUE; repeat it.")]


def _questionnaire(file: Path, encoding: str | None, rotate: list[str] | None, is_hosted: bool) -> Json:
    from fieldwise.readers.formats import read_questionnaire

    questionnaire = read_questionnaire(file.read_bytes(), file.name, encoding, rotate or (), is_hosted)
    for remark in questionnaire.remarks():
        say(remark, stderr=True)
    return questionnaire.definition


def _definition(file: Path, encoding: str | None, rotate: list[str] | None = None, is_hosted: bool = False) -> Json:
    """Read a definition as it is, or else the questions of a questionnaire."""
    from fieldwise.readers import formats
    from fieldwise.spreadsheets import reading

    definition = formats.own_definition(reading.File(file.read_bytes(), file.name, encoding))
    if definition and rotate:
        raise Invalid("this file is a definition already; set core on its modules instead", "--rotate")
    return definition or _questionnaire(file, encoding, rotate, is_hosted)


def _settings(pairs: list[str] | None) -> Json:
    settings: Json = {}
    for pair in pairs or ():
        path, equals, text = pair.partition("=")
        if not equals:
            raise Invalid(f"{pair!r}: write it as NAME=VALUE, such as per_respondent=3 or link.complete_url=https://…")
        *parents, name = path.split(".")
        place = settings
        for parent in parents:
            place = place.setdefault(parent, {})
        try:
            place[name] = json.loads(text)
        except ValueError:
            place[name] = text
    return settings


@command()
def questions(
    file: FileArgument,
    rotate: Rotate = None,
    encoding: EncodingOption = None,
    hosted: Annotated[bool, typer.Option("--hosted", help="Leave out what only Qualtrics can show.")] = False,
) -> None:
    """Print the questions of a questionnaire, or of an SPSS or Stata file, as a definition. Needs no service."""
    output.print_json(_questionnaire(file, encoding, rotate, hosted))


@command()
def create(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A definition or a questionnaire.")],
    study_id: Annotated[str | None, typer.Option("--id")] = None,
    budget: float | None = None,
    completes: int | None = None,
    cost_per_complete: float | None = None,
    minutes: Annotated[float | None, typer.Option(help="The length of an interview.")] = None,
    attribute: Annotated[list[str] | None, typer.Option(help="Declare an attribute; repeat it.")] = None,
    hosted: Annotated[bool, typer.Option("--hosted", help="Turn on the study's public link.")] = False,
    setting: Annotated[list[str] | None, typer.Option("--set", help="NAME=VALUE, for any other field.")] = None,
    rotate: Rotate = None,
    encoding: EncodingOption = None,
    draft: Annotated[bool, typer.Option("--draft", help="Take no respondents until it is launched.")] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Change the draft that has this id.")] = False,
) -> None:
    """Create a study from a file."""
    given = {"id": study_id, "budget": budget, "completes": completes, "cost_per_complete": cost_per_complete}
    given |= {"interview_seconds": None if minutes is None else 60 * minutes}
    settings = _settings(setting)
    link = settings.get("link", {} if hosted else None)
    definition = _definition(file, encoding, rotate, is_hosted=isinstance(link, dict) and not link.get("survey_url"))
    definition |= {name: value for name, value in given.items() if value is not None}
    if attribute:
        definition["attributes"] = list(dict.fromkeys([*definition.get("attributes", []), *attribute]))
    definition |= settings
    if hosted:
        definition.setdefault("link", {})
    if replace:  # What the file does not settle stays as it is.
        study = connect().study(str(definition.get("id")))
        kept = {name: value for name, value in study.get().items() if name not in _OF_A_FILE}
        definition["attributes"] = list(dict.fromkeys([*kept["attributes"], *definition.get("attributes", [])]))
        study.client.send(
            "PUT",
            study.path,
            json=kept | definition | {"link": definition.get("link") or kept.get("link", definition.get("link"))},
        )
    else:
        study = connect().create_study(definition | ({"draft": True} if draft else {}))
    say(f"{'Changed' if replace else 'Created'} {study.id} with {len(definition['questions'])} questions.")
    if definition.get("link") is not None:
        say(f"Its link is {study.client.url}/s/{study.id}?respondent_id=ID")
        say("To preview it, sign in to the dashboard and put ?test=1 in place of the id.")


@command()
def studies() -> None:
    """List the studies."""
    rows = ((s["id"], s["title"], s["state"], f"{s['spent']:g}", f"{s['budget']:g}") for s in connect().studies())
    output.table(("study", "title", "state", "spent", "budget"), rows)


@command()
def status(study: StudyId, as_json: AsJson = False) -> None:
    """Show a study's money, units and predictions, and anything that needs attention."""
    current = connect().study(study).status()
    if as_json:
        return output.print_json(current)
    counts = ("assigned", "open", "answered", "skipped", "screened_out", "broke_off")
    rows = ((u["id"], f"{u['weight']:g}", f"{u['cost']:g}", *(u[name] for name in counts)) for u in current["units"])
    output.table(("unit", "weight", "cost", *counts[:4], "not eligible", "broke off"), rows)
    if current["quotas"]:
        show_quotas(current)
    say(
        "Respondents: "
        + ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in current["respondents"].items())
        + "."
    )
    times = current["interviews"]
    if times["incidence"] is not None and times["incidence"] < 1:
        say(f"Incidence: {times['incidence']:.0%}.")
    if times["median_seconds"] is not None and times["planned_seconds"]:
        say("Median interview: {median_seconds:g} seconds, against {planned_seconds:g} planned.".format(**times))
    _summarise(current)
    if current["llm"]["model"]:
        predictions = ", ".join(f"{current[f'predictions_{state}']} {state}" for state in ("done", "pending", "failed"))
        say(f"Predictions: {predictions}; {current['llm']['calls']} calls, costing {current['llm']['money']:.2f}.")
    _show_savings(current)
    if current["unread_fields"]:
        say(f"Fields sent and not read: {', '.join(current['unread_fields'])}")
    if current["stopped_early"] and all(notice["kind"] != "stopped_early" for notice in current["attention"]):
        say(current["stopped_early"])
    for notice in current["attention"]:
        say(f"Attention: {notice['detail']}")
    return None


def _show_savings(status: Json) -> None:
    borrowing = status["borrowing"]
    savings = status["savings"]
    if borrowing["used"]:
        say(f"Borrowing is fitted to {borrowing['people']:,} people{'' if borrowing['current'] else FIT_DUE}.")
    elif not borrowing["current"]:
        say("A fit is due for borrowing, and may move the figures a little.")
    for source, name in _SOURCES.items() if savings else ():
        completes = savings["completes"][source]
        money = savings[source]
        if money is not None and (source != "predictions" or status["llm"]["model"]):
            cost = f", at a cost of {savings['predictions_cost']:,.2f}" if source == "predictions" else ""
            worth = f", or {money:,.2f}" if status["spent"] else ""
            say(f"Saved by {name}: about {round(completes):,} completes{worth}{cost}.")


def show_quotas(status: Json) -> None:
    columns = ("id", "complete", "held", "max")
    output.table(("quota", *columns[1:]), ([quota[name] for name in columns] for quota in status["quotas"]))


def _summarise(current: Json) -> None:
    say("{id} is {state}: {spent:.10g} of {budget:.10g} spent, {reserved:.10g} reserved.".format(**current))
    if current["interviews"]["completes"] is not None:
        say(f"It has {current['respondents']['complete']} of {current['interviews']['completes']} completes.")


@command()
def budget(study: StudyId, amount: float) -> None:
    """Set the budget."""
    _summarise(connect().study(study).set_budget(amount))


@command()
def weights(study: StudyId, pairs: Annotated[list[str], typer.Argument(metavar="QUESTION=WEIGHT...")]) -> None:
    """Set questions' weights. A weight of 0 stops a question."""
    _summarise(connect().study(study).set_weights(amounts(pairs)))


@command()
def costs(study: StudyId, pairs: Annotated[list[str], typer.Argument(metavar="UNIT=COST...")]) -> None:
    """Set units' costs."""
    _summarise(connect().study(study).post("/costs", costs=amounts(pairs)))


@command("set")
def adjust(study: StudyId, pairs: Annotated[list[str], typer.Argument(metavar="NAME=VALUE...")]) -> None:
    """Change other settings, such as model=fast or llm_budget.money=50."""
    connect().study(study).adjust(**_settings(pairs))
    say("Changed.")


@command()
def add_questions(study: StudyId, file: FileArgument, encoding: EncodingOption = None) -> None:
    """Add a file's questions, and its modules, to a study."""
    fields = _definition(file, encoding, is_hosted=True)  # No attribute can be added for what a script sets.
    if needed := fields.get("qualtrics_only"):
        raise Invalid(f"only Qualtrics can give {', '.join(needed)}; read the file with `questions --hosted`", "file")
    new = {name: fields.pop(name) for name in ("questions", "modules") if name in fields}
    _summarise(connect().study(study).post("/questions", **new))
    if unread := [name for name in fields if name not in ("skipped", "notes")]:
        say(f"Not read from the file: {', '.join(unread)}")


@command()
def recheck(study: StudyId) -> None:
    """Put every stored respondent through the study's logic, screeners and quotas again."""
    for name, count in connect().study(study).post("/recheck").items():
        say(f"{name.replace('_', ' ').capitalize()}: {count}")


@command()
def next_wave(
    study: StudyId, new_id: Annotated[str, typer.Argument(metavar="NEW_ID")], title: str | None = None
) -> None:
    """Copy a study as the draft of its next wave."""
    connect().study(study).post("/next-wave", id=new_id, title=title)
    say(f"Created the draft {new_id}. When it is ready: fieldwise launch {new_id}")


@command()
def launch(study: StudyId) -> None:
    """Open a draft to respondents."""
    _summarise(connect().study(study).post("/launch"))


@command()
def pause(study: StudyId) -> None:
    """Stop new assignments for now."""
    _summarise(connect().study(study).post("/pause"))


@command()
def resume(study: StudyId) -> None:
    """Start assigning again."""
    _summarise(connect().study(study).post("/resume"))


Yes = Annotated[bool, typer.Option("--yes", help="Do not ask first.")]


@command()
def close(study: StudyId, yes: Yes = False) -> None:
    """Stop new assignments for good."""
    if yes or typer.confirm(f"Close {study} for good?", abort=True):
        _summarise(connect().study(study).post("/close"))


@command()
def delete(study: StudyId, yes: Yes = False) -> None:
    """Delete a study and all its data."""
    if yes or typer.confirm(f"Delete {study} and all its answers?", abort=True):
        connect().study(study).delete("")
        say("Deleted.")


@command()
def keys(
    study: StudyId,
    new: Annotated[
        Literal["field", "public", "analyst", "checker", "preview"] | None, typer.Option(help="Make one, and print it.")
    ] = None,
    revoke: Annotated[str | None, typer.Option(help="A key's id.")] = None,
) -> None:
    """List, make or revoke a study's keys."""
    handle = connect().study(study)
    if revoke:
        handle.delete(f"/keys/{revoke}")
    if new:
        made = handle.post("/keys", role=new)
        return say(made.get("link") or made["key"])
    columns = ("id", "role", "label", "created_at", "revoked")
    return output.table(columns, ([key[name] for name in columns] for key in handle.get("/keys")["keys"]))


@command("import")
def import_file(
    study: StudyId,
    kind: Literal["answers", "pool", "predictions"],
    file: FileArgument,
    id_column: str | None = None,
    id_prefix: IdPrefixOption = None,
    weight_column: Annotated[str | None, typer.Option(help="Of survey weights; or none.")] = None,
    answer_format: Literal["value", "code", "label"] | None = None,
    encoding: EncodingOption = None,
    minus_99: Minus99Option = None,
    keep_na: Annotated[bool, typer.Option("--keep-na", help="In attributes, NA is a value.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Let the file undo later corrections.")] = False,
    unticked: Annotated[Literal["none", "not_shown"] | None, typer.Option(help="What a blank tick-all means.")] = None,
    ticked: Annotated[str | None, typer.Option(help="What a tick is, in a column for one option.")] = None,
    blanks: Annotated[
        Literal["not_asked", "not_eligible"] | None, typer.Option(help="What a blank rotating question means.")
    ] = None,
    clear_blanks: Annotated[bool, typer.Option("--clear-blanks", help="A blank removes the stored answer.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Report, and store nothing.")] = False,
) -> None:
    """Load answers, a pool or supplied predictions from a CSV, xlsx, SPSS or Stata file."""
    route = "/responses/import" if kind == "answers" else f"/{kind}"
    reading = {"id_column": id_column, "id_prefix": id_prefix, "answer_format": answer_format, "encoding": encoding}
    reading |= {"unticked": unticked, "ticked": ticked, "blanks": blanks, "weight_column": weight_column}
    reading |= {"clear_blanks": "true" if clear_blanks else None}
    report = (
        connect()
        .study(study)
        .upload(
            route, file, **reading, minus_99=minus_99, keep_na=keep_na or None, overwrite=overwrite, dry_run=dry_run
        )
    )
    show_report(report, kind)


def show_report(report: Json, kind: str) -> None:
    counts = ", ".join(f"{count} {name}" for name, count in report["counts"].items()) or "nothing"
    warning = "Dry run, with nothing stored. " if report["dry_run"] else ""
    say(f"{warning}{report['people']} people; {kind}: {counts}.")
    for refusal in report["left_out"][:20]:
        say(f"Left out row {refusal['row']}: {refusal['reason']}")
    if len(report["left_out"]) > 20:
        say(f"{len(report['left_out'])} rows were left out in all.")
    if report["ignored_columns"]:
        say(f"Columns not read: {', '.join(report['ignored_columns'])}")
    for note in report["notes"]:
        say(note)


@command()
def exclude(
    study: StudyId,
    ids: Annotated[list[str] | None, typer.Argument(help="Respondent ids.")] = None,
    file: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="A table with a column of ids.")
    ] = None,
    reason: str = "excluded",
    refund: Annotated[bool, typer.Option("--refund", help="Return their cost to the budget.")] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Bring them back.")] = False,
) -> None:
    """Leave respondents out of the estimates."""
    handle = connect().study(study)
    people = list(ids or ())
    if file:
        from fieldwise.imports.people import with_ids
        from fieldwise.spreadsheets import reading

        table, column = with_ids(reading.File(file.read_bytes(), file.name), None)
        table.require_whole_ids(column)
        people += [cells[column] for _, cells in table.rows if cells[column]]
    if undo:
        for person in people:
            handle.restore(person)
        return say(f"Restored {len(people)}.")
    report = handle.exclude(people, reason, refund)
    return say(
        f"Excluded {report['excluded']}."
        + (f" Not in the study: {', '.join(report['unknown'])}" if report["unknown"] else "")
    )


@command()
def erase(study: StudyId, respondent: str, yes: Yes = False) -> None:
    """Erase a person for good."""
    if yes or typer.confirm(f"Erase {respondent} from {study} for good?", abort=True):
        whole = connect().study(study).erase(respondent) == "erased"
        say(
            "Erased."
            if whole
            else "Removed. Copies in SQLite's log go by themselves when a long read ends; see status."
        )


@command()
def refusals(study: StudyId) -> None:
    """Show the latest field calls that were refused."""
    for refusal in connect().study(study).get("/refusals")["refusals"]:
        say(f"{refusal['at']}  {refusal['route']}  {refusal['call']['respondent_id']}  {refusal['detail']}")
        for name, value in refusal["call"].get("unread", {}).items():
            say(f"    {name} = {value}")


@command()
def qualtrics(study: StudyId) -> None:
    """Print what to enter in a Qualtrics Survey Flow."""
    say(connect().study(study).get("/platforms/qualtrics")["text"])


@command()
def forecast(study: StudyId) -> None:
    """Show what the study's predictions are likely to cost."""
    output.print_json(connect().study(study).get("/predictions/forecast"))


@command()
def retry(study: StudyId) -> None:
    """Try failed predictions again."""
    say(f"Queued {connect().study(study).post('/predictions/retry')['retried']}.")
