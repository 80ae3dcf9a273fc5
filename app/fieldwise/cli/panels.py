"""Commands that run a panel's rounds, and evaluate the method on recorded answers."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from fieldwise import tuning
from fieldwise.cli import output
from fieldwise.cli.arguments import (
    AsJson,
    EncodingOption,
    FileArgument,
    IdPrefixOption,
    Minus99Option,
    Seed,
    Source,
    StudyId,
    connect,
    dataset,
)
from fieldwise.cli.output import say
from fieldwise.errors import Invalid

app = typer.Typer(help="Choose whom to ask what, and infer the rest.", no_args_is_help=True)


@app.command()
def train(
    study: StudyId,
    file: FileArgument,
    id_column: str | None = None,
    id_prefix: IdPrefixOption = None,
    answer_format: Literal["value", "code", "label"] | None = None,
    encoding: EncodingOption = None,
    minus_99: Minus99Option = None,
) -> None:
    """Give a panel a table of earlier respondents' attributes and answers to learn from."""
    reading = {"id_column": id_column, "id_prefix": id_prefix, "answer_format": answer_format, "encoding": encoding}
    for note in connect().study(study).upload("/panel/training", file, **reading, minus_99=minus_99)["notes"]:
        say(note)
    say(f"Training has begun; `fieldwise panel status {study}` says when it is ready.")


@app.command()
def status(study: StudyId) -> None:
    """Show the model's state and the rounds."""
    state = connect().study(study).get("/panel")
    columns = ("question_id", "number", "state", "invited", "answered")
    say(f"{state['members']:,} members; the model is {state['state']}. {state['detail'] or ''}")
    output.table(
        ("question", "round", *columns[2:]),
        ([panel_round[name] for name in columns] for panel_round in state["rounds"]),
    )


@app.command("open")
def open_round(study: StudyId) -> None:
    """Open the next round, and print the ids of the members to invite."""
    opened = connect().study(study).post("/rounds")
    say("Round {number} asks {question_id} of {invited:,} members.".format(**opened), stderr=True)
    say("\n".join(opened["invitations"]))


@app.command("close")
def close_round(study: StudyId) -> None:
    """Close the latest round, and show the model's shares."""
    panel = connect().study(study)
    closed = panel.post(f"/rounds/{len(panel.get('/panel')['rounds'])}/close")
    say("Round {number} is closed: {answered:,} of {invited:,} answered.".format(**closed))
    if shares := closed["shares"]:
        rows = (
            (f"{t['question_id']}: {o['label']}", o["probability"]) for t in shares["targets"] for o in t["options"]
        )
        output.table(("target", "share"), rows, shares["note"])
    else:
        say(
            f"Its shares will be stored once the model has answered; `fieldwise status {study}` says what it waits for."
        )


@app.command()
def export(study: StudyId, name: Literal["members.csv", "sequences.jsonl"]) -> None:
    """Download the members' model-based answers, or examples on which to fine-tune a language model."""
    connect().study(study).download(f"/panel/{name}", out := Path(f"{study}-{name}"))
    say(f"Wrote {out}")


@app.command()
def evaluate(
    source: Source,
    share: Annotated[float, typer.Option(min=0, max=1, help="Of the members, contacted each round.")] = 0.1,
    rounds: Annotated[int, typer.Option(min=0, max=100)] = 4,
    model: Annotated[
        str, typer.Option(help="latent-class, graph, llm:NAME, or local:FOLDER from `tune`.")
    ] = "latent-class",
    helper: Annotated[str | None, typer.Option(help="The model for k-means and imputing, if another.")] = None,
    trials: Annotated[int | None, typer.Option(min=1, help="Only the first few.")] = None,
    members: Annotated[int | None, typer.Option(min=1, help="Only the first few test people.")] = None,
    compare: Annotated[bool, typer.Option(help="Also run the baselines, ablations and tiers, unless --json.")] = True,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Run the elicitation paper's protocol on recorded answers."""
    from fieldwise.panels import evaluation
    from fieldwise.panels.elicitation import trainable
    from fieldwise.panels.interface import ResponseModel
    from fieldwise.panels.language import LanguageModel
    from fieldwise.predictions.asking import Asker
    from fieldwise.settings import Settings

    if share != share:
        raise Invalid("--share: give a number from 0 to 1")
    experiment = evaluation.PanelTrials(dataset(source), trials, members, seed)

    def build(name: str) -> ResponseModel:
        if name.startswith("llm:"):
            settings = Settings.load()
            name = name.removeprefix("llm:")
            return LanguageModel(experiment.questions, Asker(name, settings.model(name), settings.redis_url).ask)
        if name.startswith("local:"):
            tuning.require()
            from fieldwise.panels.adapters import LocalModel

            return LanguageModel(experiment.questions, LocalModel(name.removeprefix("local:")).ask)
        kind = trainable(name)
        return kind(experiment.questions, kind.train(experiment.questions, experiment.known, seed))

    methods = list(evaluation.METHODS.items())[: None if compare and not as_json else 1]
    with output.progress() as bars:
        task = bars.add_task("Eliciting", total=len(experiment.trials) * len(methods))
        models = (predictor := build(model)), build(helper) if helper else predictor
        results = {
            name: experiment.run(models, method, share, rounds, lambda: bars.advance(task)) for name, method in methods
        }
    by_round = results[methods[0][0]].by_round
    if as_json:
        return output.print_json(by_round[-1] | {"model_based": True, "share": share, "rounds": by_round})
    output.table(
        ("round", *evaluation.MEASURES),
        ((n, *(f"{v:.4f}" for v in scores.values())) for n, scores in enumerate(by_round)),
    )
    if compare:
        for measure in evaluation.MEASURES:
            say("")
            rows = (
                (name, *(f"{scores[measure]:.4f}" for scores in result.by_round)) for name, result in results.items()
            )
            output.table((f"{measure}, by round", *map(str, range(rounds + 1))), rows)
        say("")
        ends = [experiment.run(models, methods[0][1], extreme, rounds) for extreme in (0, 1)]
        header = ("accuracy of the most sensitive", *(f"{tier:.0%}" for tier in evaluation.TIERS))
        output.table(header, ((name, *evaluation.tiers(result, *ends)) for name, result in results.items()))
    return None


@app.command()
def tune(
    source: Source,
    model: Annotated[str, typer.Option(help="A causal model on Hugging Face, or its folder.")],
    out: Annotated[Path, typer.Option(help="The folder for the adapter.")],
    steps: Annotated[int, typer.Option(min=1, max=10**7)] = 10_000,
    batch: Annotated[int, typer.Option(min=1, max=4096, help="Answers in a step.")] = 16,
    learning_rate: Annotated[float, typer.Option(min=0, max=1)] = 1e-4,
    answers: Annotated[int, typer.Option(min=1, max=100, help="The longest sequence from one respondent.")] = 10,
    probes: Annotated[int, typer.Option(min=1, max=100_000, help="Test answers, before and after.")] = 1000,
    at_once: Annotated[int, typer.Option(min=1, max=256, help="Prompts in memory at once.")] = 4,
    merge: Annotated[bool, typer.Option("--merge", help="Also write the whole model, in OUT/merged.")] = False,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Meta-train a LoRA adapter, by default with the paper's settings. Run it again to carry on after a stop."""
    tuning.require()
    from fieldwise.panels.adapters import Schedule
    from fieldwise.panels.evaluation import MEASURES, PanelTrials
    from fieldwise.panels.metatraining import Tuned

    if not learning_rate > 0:
        raise Invalid("--learning-rate: give a number above 0")
    schedule = Schedule(steps, batch, learning_rate, answers, seed)
    tuned = Tuned.of(PanelTrials(dataset(source), seed=seed), model, schedule, out, at_once)
    with output.progress() as bars:
        results = tuned.measure(probes, seed, partial(bars.advance, bars.add_task("Measuring", total=2 * probes)))
    tuned.save(merge)
    if cut := tuned.model.cut:
        say(f"{cut:,} prompts were too long, and lost their start. Lower --answers to keep them whole.", stderr=True)
    if results["after"]["perplexity"] >= results["before"]["perplexity"]:
        say("Tuning has not lowered the perplexity. Try more steps, or another learning rate.", stderr=True)
    if as_json:
        return output.print_json(results)
    output.table(
        ("model", *MEASURES), ((name, *(f"{v:.4f}" for v in result.values())) for name, result in results.items())
    )
    return say(f"Each is over {probes:,} answers of test people, given four of their others. Wrote {out}.")
