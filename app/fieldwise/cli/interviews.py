"""Commands for the fieldwork of interviews: quotas, quality and precision."""

from functools import partial
from typing import Annotated

import typer

from fieldwise.cli import output
from fieldwise.cli.arguments import AsJson, StudyId, amounts, connect
from fieldwise.cli.fieldwork import Where, show_quotas
from fieldwise.cli.output import say
from fieldwise.cli.results import Trim, Weights
from fieldwise.errors import Invalid

app = typer.Typer()
command = partial(app.command, rich_help_panel="Run a study")


@command()
def quotas(
    study: StudyId,
    pairs: Annotated[list[str] | None, typer.Argument(metavar="[QUOTA=MAX]...", help="New sizes.")] = None,
    from_population: Annotated[
        bool, typer.Option("--from-population", help="Share out the completes by its margins.")
    ] = False,
    variable: Annotated[list[str] | None, typer.Option(help="Only this margin; repeat it.")] = None,
    interlock: Annotated[bool, typer.Option("--interlock", help="A quota for each combination.")] = False,
    slack: Annotated[float, typer.Option(help="The share by which a cell may run over.")] = 0,
) -> None:
    """Show a study's quotas, change their sizes, or make them from its population."""
    handle = connect().study(study)
    if from_population:
        handle.post("/quotas/from-population", variables=variable or [], interlock=interlock, slack=slack)
    elif variable or interlock or slack:
        raise Invalid("--variable, --interlock and --slack go with --from-population")
    if pairs:
        handle.post(
            "/quotas", quotas={name: int(size) if size.is_integer() else size for name, size in amounts(pairs).items()}
        )
    show_quotas(handle.status())


@command()
def quality(
    study: StudyId,
    exclude: Annotated[bool, typer.Option("--exclude", help="Leave them all out of the estimates.")] = False,
    refund: Annotated[bool, typer.Option("--refund", help="And return their cost to the budget.")] = False,
) -> None:
    """List speeders and straight-liners."""
    if refund and not exclude:
        raise Invalid("--refund goes with --exclude")
    handle = connect().study(study)
    rows = [
        (suspect["respondent_id"], ", ".join(suspect["flags"]), suspect["seconds"])
        for suspect in handle.get("/quality")["suspects"]
    ]
    output.table(("respondent", "flags", "seconds"), rows)
    if exclude:
        say(f"Excluded {handle.post('/quality/exclude', refund=refund)['excluded']}.")


@command()
def precision(
    study: StudyId,
    margin: Annotated[float | None, typer.Option(help="As a share of the range: 0.05 is ±5 points.")] = None,
    where: Where = None,
    share: Annotated[float | None, typer.Option(help="Of that subgroup among completes, if not yet known.")] = None,
    weights: Weights = "auto",
    trim: Trim = None,
    every_row: Annotated[bool, typer.Option("--all", help="Every percentage and mean of the topline.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show how many more completes, of what length, bring each question's reported figure within a margin."""
    asked = {"margin": margin, "where": where, "share": share, "weights": weights, "trim": trim}
    forecast = connect().study(study).get("/forecast", **asked, figures="all" if every_row else "reported")
    if as_json:
        return output.print_json(forecast)
    needs = "At {minutes:.1f} minutes it needs {completes_needed:,} more completes, costing {budget_needed:,.2f}."
    say(needs.format(**forecast))
    say(
        "The margins are of weighted figures."
        if forecast["weighting"]
        else "The margins are of figures with no weights."
    )
    for note in forecast["notes"]:
        say(note)
    if not every_row:
        more = connect().study(study).get("/forecast", **asked, figures="all")["completes_needed"]
        if more > forecast["completes_needed"]:
            say(f"That is for each question's reported figure. For every percentage too, it needs {more:,}.")
    return output.table(
        ("minutes", "more completes"),
        ((f"{length['minutes']:g}", length["completes_needed"]) for length in forecast["lengths"]),
    )
