"""Commands for coding open answers. People check them in the dashboard."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from fieldwise.cli import output
from fieldwise.cli.arguments import AsJson, EncodingOption, FileArgument, StudyId, connect
from fieldwise.cli.output import say
from fieldwise.client import Json, coding_route
from fieldwise.errors import Invalid
from fieldwise.values import NO_MODEL

app = typer.Typer(help="Code open answers, so that they give figures.", no_args_is_help=True)

Question = Annotated[str, typer.Argument(metavar="QUESTION")]


def _say_remarks(reply: Json) -> None:
    for note in reply["notes"]:
        say(note)
    if reply["ignored_columns"]:
        say(f"Columns not read: {', '.join(reply['ignored_columns'])}")


@app.command()
def draft(
    study: StudyId,
    question: Question,
    out: Annotated[Path, typer.Option(help="The file to write, which you can edit and then set.")],
    model: Annotated[str | None, typer.Option(help="A name from the operator's settings.")] = None,
    most_codes: int = 20,
) -> None:
    """Send a sample of the answers to a model, and write the codes that it proposes to a CSV file."""
    from fieldwise.spreadsheets.writing import write_csv

    if out.exists():
        raise Invalid(f"{out} exists; name a new file", "--out")
    reply = connect().study(study).post(f"{coding_route(question)}/draft", model=model, most_codes=most_codes)
    columns = ("value", "label", "description")
    write_csv(out, [columns, *([code[name] for name in columns] for code in reply["codes"])])
    say(f"Wrote {len(reply['codes'])} codes to {out}, from {reply['answers_sent']:,} answers.")


@app.command("set")
def set_coding(
    study: StudyId,
    question: Question,
    file: Annotated[Path | None, typer.Argument(exists=True, dir_okay=False, help="The codeframe, as a table.")] = None,
    model: Annotated[str | None, typer.Option(help="A name from the operator's settings, supplied, or none.")] = None,
    encoding: EncodingOption = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
) -> None:
    """Set a question's codeframe, or who codes its answers. Any cost is shown first."""
    handle = connect().study(study)
    route = coding_route(question)
    if not (file or model):
        raise Invalid("give a file of codes, or --model, or both")

    def send(dry_run: bool) -> Json:
        if file:
            return handle.upload(route, file, "PUT", dry_run=dry_run, model=model, encoding=encoding)
        return handle.put(f"{route}?dry_run={dry_run}", model=None if model == NO_MODEL else model)

    proposed = send(dry_run=True)
    _say_remarks(proposed)
    if cost := proposed["cost"]:
        money = "The model has no prices." if cost["money"] is None else f"They cost about {cost['money']:.3g}."
        say(f"Every answer will be sent to {proposed['model']}. Those so far need {cost['calls']:,} calls. {money}")
        if not cost["within_budget"]:
            say("That is more than llm_budget has left, so coding will stop short.")
    if yes or not (cost or proposed["notes"]) or typer.confirm("Go on?", abort=True):
        say(f"{question} has {len(send(dry_run=False)['codes'])} codes.")


@app.command()
def upload(
    study: StudyId,
    question: Question,
    file: FileArgument,
    by: Annotated[Literal["model", "people"], typer.Option(help="Who made them. People's are taken as right.")],
    encoding: EncodingOption = None,
) -> None:
    """Upload codes for the answers, from a table with the columns respondent_id and codes."""
    route = f"{coding_route(question)}/{'predictions' if by == 'model' else 'checks'}"
    reply = connect().study(study).upload(route, file, encoding=encoding)
    say(f"Answers whose codes were stored: {reply['stored']:,}.")
    _say_remarks(reply)
    for row in reply["left_out"]:
        say(f"Left out {row['respondent_id']}: {row['reason']}.")


@app.command()
def status(
    study: StudyId,
    margin: Annotated[float | None, typer.Option(help="The margin that is wanted, such as 0.03.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show how far each open question has been coded and checked, and how many more checks it needs."""
    reply = connect().study(study).get("/coding", margin=margin)
    if as_json:
        return output.print_json(reply)
    counts = ("answers", "coded_by_model", "waiting_for_model", "failed", "checked")
    rows = (
        [
            one["question_id"],
            *(one[name] for name in counts),
            *(one[name] for name in ("margin", "wanted_margin")),
            "out of reach" if one["checks_needed"] is None and one["answers"] else one["checks_needed"],
        ]
        for one in reply["questions"]
    )
    columns = ("question", *counts, "margin", "wanted", "checks needed")
    for one in reply["questions"]:
        stopped = [f"The model has stopped, since {one['model_stopped']}."] if one["model_stopped"] else []
        say(" ".join(one["notes"] + stopped), stderr=True)
    return output.table([name.replace("_", " ") for name in columns], rows)
