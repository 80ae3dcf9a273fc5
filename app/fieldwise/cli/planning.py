"""`fieldwise plan`: the cheapest design for the next wave, from the last."""

import json
from collections.abc import Callable
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from fieldwise import plots
from fieldwise.cli import loading, output
from fieldwise.cli.arguments import AsJson, EncodingOption, Seed, Source, connect
from fieldwise.cli.output import say
from fieldwise.cli.simulating import PANEL
from fieldwise.errors import Invalid, validated
from fieldwise.values import as_number

if TYPE_CHECKING:
    from fieldwise.planning.past import PastWave
    from fieldwise.planning.schemas import PilotCost, PlanRequest, PricedPlan

app = typer.Typer()

LLM = "Whether an LLM would pay"


def _price(text: str) -> dict[str, Any]:
    minutes, _, price = (as_number(part.strip()) for part in text.partition("="))
    if minutes is None or price is None:
        raise Invalid(f"write {text!r} as MINUTES=PRICE, such as 10=3.50", "--price")
    return {"minutes": minutes, "price": price}


def _margin(text: str) -> dict[str, Any]:
    who, _, size = text.rpartition("=")
    if (margin := as_number(size.strip())) is None:
        raise Invalid(f"write {text!r} as 0.03, or as VARIABLE:VALUE=0.05 for a subgroup", "--margin")
    return {"margin": margin, "where": [part.strip() for part in who.split(" & ") if part.strip()]}


@app.command(rich_help_panel=PANEL)
def plan(
    source: Source,
    price: Annotated[list[str], typer.Option(help="MINUTES=PRICE of one complete. Give two or more.")],
    margin: Annotated[list[str], typer.Option(help="0.03 for ±3 points, or VARIABLE:VALUE=0.05; repeat it.")],
    minutes: Annotated[float | None, typer.Option(help="How long the last interview really was.")] = None,
    report: Annotated[Literal["mean", "shares", "top2"] | None, typer.Option(help="The figure of a scale.")] = None,
    core: Annotated[list[str] | None, typer.Option(help="Ask everyone this, in place of ours; or none.")] = None,
    modelled: Annotated[bool, typer.Option("--modelled", help="Count on modelled figures for subgroups.")] = False,
    draft_id: Annotated[str | None, typer.Option("--id", help="The draft's.")] = None,
    out: Annotated[Path | None, typer.Option(dir_okay=False, help="The draft's file; by default ID.json.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Save cost against length, as a .png, .svg or .pdf.")] = None,
    model: Annotated[str | None, typer.Option(help="Run a pilot with this model.", rich_help_panel=LLM)] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask before the pilot.", rich_help_panel=LLM)] = False,
    predictions: Annotated[str | None, typer.Option(help="Or use a folder's own.", rich_help_panel=LLM)] = None,
    prediction_price: Annotated[float | None, typer.Option(min=0, help="Of one of those.", rich_help_panel=LLM)] = None,
    id_column: loading.IdColumn = None,
    weight_column: loading.WeightColumn = None,
    roles: loading.Roles = None,
    missing: loading.Missing = None,
    values: loading.Values = None,
    multi: loading.Multi = None,
    unticked: loading.Unticked = None,
    encoding: EncodingOption = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Find the cheapest design that reaches your margins, from the last wave's data, and write it as a draft."""
    from fieldwise.planning.schemas import PlanRequest
    from fieldwise.studies.definitions import id_from

    if plot:
        plots.check(plot)
    if out and not out.parent.is_dir():
        raise Invalid("name a file in a folder that exists", "--out")
    if (predictions is None) != (prediction_price is None) or (predictions and model):
        raise Invalid("give either --model, or --predictions with --prediction-price")
    fields: dict[str, Any] = {
        "prices": list(map(_price, price)),
        "margins": list(map(_margin, margin)),
        "minutes": minutes,
        "modelled": modelled,
    }
    fields |= {"report": report, "core": [] if core == ["none"] else core, "model": model, "seed": seed}
    request = validated(PlanRequest, fields | {"id": draft_id or f"{id_from(Path(source).resolve().stem)}-next"})
    reading = {"id_column": id_column, "weight_column": weight_column, "unticked": unticked, "encoding": encoding}
    lists = {"column": roles, "missing": missing, "values": values, "multi": multi}
    corrections = {name: value for name, value in (reading | lists).items() if value}

    def agrees(cost: "PilotCost") -> bool:
        from fieldwise.planning import words

        say(words.pilot(cost), stderr=True)
        return yes or typer.confirm("Run it?", err=True)

    if Path(source).exists():
        wave = _past_wave(Path(source), request, corrections, predictions)
        priced = _here(wave, request, agrees, prediction_price)
    elif corrections or predictions:
        raise Invalid(f"{source}: there is no such file or folder, and a study takes no corrections or --predictions")
    else:
        priced = _in_the_service(source, request, agrees)
    out = out or _free_path(str(request.id))
    out.write_text(json.dumps(priced.draft, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
    if plot:
        _plot(plot, priced)
    if as_json:
        return output.print_json(priced.model_dump(mode="json") | {"draft_file": str(out)})
    _report(priced)
    return say(f"\nWrote the draft to {out}. To make it a study: fieldwise create {out}")


def _free_path(stem: str) -> Path:
    """Name a file that does not exist, since an earlier draft may have been edited."""
    names = chain([stem], (f"{stem}-{number}" for number in count(2)))
    return next(path for name in names if not (path := Path(f"{name}.json")).exists())


def _past_wave(path: Path, request: "PlanRequest", corrections: dict[str, Any], predictions: str | None) -> "PastWave":
    from fieldwise.imports.loading import Reading
    from fieldwise.planning import past, service
    from fieldwise.simulation import sources

    if data := sources.folder_at(path):
        if corrections:
            raise Invalid("a dataset folder says what its columns are, so it takes no corrections")
        return past.from_dataset(data, [wanted.where for wanted in request.margins], predictions)
    if predictions:
        raise Invalid("only a dataset folder has recorded predictions; use --model", "--predictions")
    with sources.in_a_study(path, validated(Reading, corrections)) as (store, loaded):
        say(f"Read {loaded.questions:,} questions from {loaded.rows:,} rows.", stderr=True)
        loading.show_remarks(loaded.model_dump(), stderr=True)
        return service.past_wave(store, loaded.id, request, follows=None)


def _here(
    wave: "PastWave", request: "PlanRequest", agrees: Callable[["PilotCost"], bool], prediction_price: float | None
) -> "PricedPlan":
    from fieldwise.planning import plans, service
    from fieldwise.planning.pilots import Predicted
    from fieldwise.settings import Settings

    bars = output.progress()
    task = bars.add_task("Simulating", total=plans.STEPS)
    planner = plans.Planner(wave, request, lambda: bars.advance(task))
    pilot = service.pilot_for(planner, Settings.load(), request.model) if request.model else None
    runs_pilot = pilot is not None and agrees(pilot.cost)
    with bars:
        if prediction_price is not None:
            return planner.plan(Predicted(wave.crowd.predictions, prediction_price))
        return service.finished(planner, pilot, runs_pilot)


def _in_the_service(study_id: str, request: "PlanRequest", agrees: Callable[["PilotCost"], bool]) -> "PricedPlan":
    from fieldwise.planning.schemas import PilotCost, PricedPlan
    from fieldwise.simulation import sources

    study = sources.study_named(study_id, connect).study(study_id)
    if request.model:
        request.run_pilot = agrees(PilotCost(**study.post("/plan/pilot-cost", **request.model_dump())))
    return PricedPlan(**study.post("/plan", **request.model_dump()))


def _report(priced: "PricedPlan") -> None:
    everything = priced.everything
    designs = [(length.fieldwise, length.plain_split) for length in priced.lengths] + [(everything, everything)]
    rows = (
        (
            f"{ours.minutes:.1f}{', everything' if ours is everything else ''}",
            f"{ours.price:,.2f}",
            f"{ours.completes:,}",
            f"{ours.cost:,.0f}",
            f"{plain.completes:,}",
            f"{plain.cost:,.0f}",
            "chosen" if ours == priced.cheapest else "",
        )
        for ours, plain in designs
    )
    output.table(("minutes", "price", "completes", "cost", "a plain split's", "its cost", ""), rows)
    say("\n" + "\n".join(priced.summary))
    say("\n" + "\n".join(f"Note: {note}" for note in priced.notes))


def _plot(path: Path, priced: "PricedPlan") -> None:
    plots.save(path, plots.Plot("Minutes for each interview", "Cost of the field", priced.curves))
