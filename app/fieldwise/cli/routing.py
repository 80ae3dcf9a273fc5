"""Commands that collect supervision for a router, train it and evaluate it."""

import shutil
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from fieldwise import plots, tuning
from fieldwise.cli import output
from fieldwise.cli.arguments import AsJson, Seed, Source, connect, dataset
from fieldwise.cli.output import say
from fieldwise.errors import Invalid

if TYPE_CHECKING:
    from fieldwise.routing.contest import Contest

app = typer.Typer(help="Choose each prediction's model and amount of history.", no_args_is_help=True)

Alpha = Annotated[float, typer.Option(min=0, max=1000, help="What the dearest call costs, in right answers.")]
ObjectiveOption = Annotated[Literal["accuracy", "variance"], typer.Option(help="The paper's, or the variance removed.")]
EncoderOption = Annotated[str | None, typer.Option(help="Fine-tune this too, such as answerdotai/ModernBERT-base.")]
Epochs = Annotated[int | None, typer.Option(min=1, max=1000, help="For the encoder; the paper's 20 by default.")]
Requests = Annotated[int | None, typer.Option(min=12, help="The most for the encoder to learn from.")]
AtOnce = Annotated[int | None, typer.Option(min=1, max=12, help="Texts in memory at once; 4 by default.")]


@app.command()
def collect(
    source: Source,
    out: Annotated[Path, typer.Option(help="The folder to write.")],
    model: Annotated[list[str], typer.Option(help="A name from the service's settings; repeat it.")],
    k: Annotated[list[int], typer.Option("--k", min=0, max=100, help="A history size; repeat it.")] = [0, 1, 3, 5],  # noqa: B006
    requests: Annotated[int, typer.Option(min=1, max=100_000, help="Answers on which to run every action.")] = 2000,
    money: Annotated[float, typer.Option(min=0, max=1e9, help="The most to spend.")] = 20,
    seed: Seed = 0,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask after the forecast.")] = False,
) -> None:
    """Run every model and history size on earlier answers, through a running service. Run it again to carry on."""
    from fieldwise.routing.collecting import Collection
    from fieldwise.routing.router import Action

    if out.resolve() == Path(source).resolve():
        raise Invalid("--out: name another folder, since this would overwrite the answers")
    actions = [
        Action(name=f"{name}.k{size}", model=name, history_size=size)
        for name in dict.fromkeys(model)
        for size in sorted(set(k))
    ]
    collection = Collection(connect(), dataset(source), actions, requests, seed)
    priced = {job.prices[0] is not None for job in collection.jobs}
    calls = len(collection.requests) * len(actions)
    if len(priced) > 1:
        raise Invalid("give every model an input_price in the service's settings, or none, so that costs compare")
    cost = f"costing about {sum(job.forecast for job in collection.jobs):.2f}" if priced.pop() else "with no prices set"
    say(f"{len(actions)} actions on {len(collection.requests):,} requests: {calls:,} calls in all, {cost}.")
    if yes or typer.confirm(f"Spend at most {money:g}?", abort=True):
        with output.progress() as bars:
            task = bars.add_task("Predicting", total=calls)
            collection.run(money, lambda done: bars.update(task, completed=done))
        collection.write(out)
        say(f"Wrote {out}. The studies named supervision-… can now be deleted.")


@app.command()
def train(
    source: Annotated[str, typer.Argument(help="The folder that `collect` wrote.")],
    name: Annotated[str, typer.Option(help="Studies then use the model router:NAME.")],
    objective: Annotated[
        Literal["accuracy", "variance"] | None, typer.Option(help="By default variance or, with --encoder, accuracy.")
    ] = None,
    alpha: Alpha = 0.05,
    seed: Seed = 0,
    encoder: EncoderOption = None,
    epochs: Epochs = None,
    requests: Requests = None,
    at_once: AtOnce = None,
) -> None:
    """Train a router, and save it in the settings' routers folder."""
    from fieldwise.routing import router, supervision, training
    from fieldwise.settings import Settings

    settings = Settings.load()
    options = _for_encoder(encoder, epochs=epochs, requests=requests, at_once=at_once)
    path = router.path_of(settings.routers, name)
    data = supervision.read(dataset(source), settings.embeddings)
    recipe = training.Recipe(objective or ("accuracy" if encoder else "variance"), alpha, seed)
    trained = training.train(data, recipe)
    work = path.with_suffix(".training")
    contested = _contest(*training.held_out(data, recipe), recipe, encoder, work, options) if encoder else None
    trained.save(path, contested.encoder.save if contested and contested.has_won else None)
    fixed = trained.card.actions[trained.card.fixed].name
    verdict = f"beats {fixed}" if trained.card.beats_fixed else f"does not beat {fixed}, so it will always use that"
    if contested:
        shutil.rmtree(work)
        _show_contest(contested.results, contested.learnt, contested.tested, contested.has_won)
        if contested.has_won:
            return say(f"Wrote {path}, and the encoder's folder beside it.")
        return say(f"Wrote {path}, without the encoder. On held-out people its small network {verdict}.")
    return say(f"Wrote {path}. On held-out people it {verdict}.")


def _for_encoder(encoder: str | None, **options: int | None) -> dict[str, int]:
    given = {name: value for name, value in options.items() if value is not None}
    if encoder:
        tuning.require()
    elif given:
        raise Invalid(f"--{next(iter(given)).replace('_', '-')} is for --encoder; add that, or leave it out")
    return given


def _contest(known: Any, unseen: Any, recipe: Any, encoder: str, work: Path, options: dict[str, int]) -> "Contest":
    from fieldwise.routing import contest

    with ExitStack() as stack:

        def scoring(total: int) -> Callable[[], None]:
            bars = stack.enter_context(output.progress())
            return partial(bars.advance, bars.add_task("Scoring", total=total))

        return contest.run(known, unseen, recipe, contest.Tuning(encoder, work, **options), scoring)


def _show_contest(results: dict[str, dict[str, float]], learnt: int, tested: int, has_won: bool) -> None:
    names = {
        "accuracy": "accuracy",
        "cost": "cost",
        "act": "ACT",
        "act_error": "±",
        "variance_removed": "variance removed",
    }
    keys = [key for key in names if key in results["encoder"]]
    rows = ((name, *(f"{result[key]:.4f}" for key in keys)) for name, result in results.items())
    output.table(("router", *map(names.__getitem__, keys)), rows)
    say(f"The encoder learnt from {learnt:,} requests, and all were tested on {tested:,} requests of held-out people.")
    say("± is the standard error of the difference from the encoder's ACT.")
    say(f"The encoder {'beats' if has_won else 'does not beat'} the simpler routers.")


@app.command()
def evaluate(
    source: Annotated[str, typer.Argument(help="A dataset folder with models.json, or `generated`.")],
    objective: ObjectiveOption = "accuracy",
    alpha: Alpha = 0.05,
    seed: Seed = 0,
    selector: Annotated[str | None, typer.Option(help="A model in the settings, for the LLM selector.")] = None,
    selector_requests: Annotated[int, typer.Option(min=1, help="How many calls that makes.")] = 100,
    plot: Annotated[Path | None, typer.Option(help="Save the trade-off over α as a .png, .svg or .pdf.")] = None,
    encoder: EncoderOption = None,
    epochs: Epochs = None,
    requests: Requests = None,
    at_once: AtOnce = None,
    as_json: AsJson = False,
) -> None:
    """Train on four people in five, and compare with the baselines on the rest."""
    from fieldwise.predictions.asking import Asker
    from fieldwise.routing import evaluation, supervision, training
    from fieldwise.routing import selector as llm_selector
    from fieldwise.settings import Settings

    if plot:
        plots.check(plot)
    settings = Settings.load()
    options = _for_encoder(encoder, epochs=epochs, requests=requests, at_once=at_once)
    asker = Asker(selector, settings.model(selector), settings.redis_url) if selector else None
    data = evaluation.generated() if source == "generated" else supervision.read(dataset(source), settings.embeddings)
    with output.progress() as bars:
        task = bars.add_task("Training", total=None)
        run = evaluation.Evaluation(
            *evaluation.split(data), training.Recipe(objective, alpha, seed), lambda: bars.advance(task)
        )
        report = run.headline() | run.other_objective() | {"ablations": run.ablations()}
        if asker:
            report["llm_selector"] = llm_selector.evaluate(asker, run.test, alpha, selector_requests, seed)
        if plot:
            lines: dict[str, list[dict[str, float]]] = {"router, α from 1 to 0": list(run.trade_off().values())}
            for action, scores in zip(data.actions, run.fixed_actions().values(), strict=True):
                lines.setdefault(f"{action.model}, fixed", []).append(scores)
            measure = "accuracy" if objective == "accuracy" else "variance_removed"
            points = {name: sorted((r["cost"], r[measure]) for r in line) for name, line in lines.items()}
            plots.save(plot, plots.Plot("Cost", measure.replace("_", " ").capitalize(), points))
    if encoder:
        contested = _contest(
            run.known, run.test, run.recipe, encoder, work := settings.routers / ".evaluating", options
        )
        shutil.rmtree(work)
        report["with_encoder"] = {name: getattr(contested, name) for name in ("results", "learnt", "tested", "has_won")}
    output.print_json(report) if as_json else _show(report)


def _show(report: dict[str, Any]) -> None:
    def table(heading: str, results: dict[str, Any]) -> None:
        rows = (
            (
                ", ".join(filter(None, (name.replace("_", " "), result.get("action")))),
                *(f"{result[key]:.4f}" for key in ("accuracy", "cost", "act", "variance_removed")),
            )
            for name, result in results.items()
            if isinstance(result, dict) and "act" in result
        )
        output.table((heading, "accuracy", "cost", "ACT", "variance removed"), rows)
        say("")

    table("policy", report)
    table("ablation", report["ablations"])
    if "with_encoder" in report:
        _show_contest(**report["with_encoder"])
    if "no_augmentation" not in report["ablations"]:
        say("The other two ablations need histories; run `fieldwise router evaluate generated` for them.")
    if report["uses_fixed_action"]:
        say("The router did not beat the best fixed action on held-out people, so it uses that action.")
    for key, how in (("break_even_requests", "by ACT"), ("break_even_requests_in_money", "in money alone")):
        say(f"Break-even {how}: {f'{report[key]:,} requests' if report[key] is not None else 'never'}.")
