"""Commands that field a survey through a service of their own."""

import secrets
import signal
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fieldwise.cli import output
from fieldwise.cli.arguments import Source, dataset
from fieldwise.cli.output import say
from fieldwise.client import Study
from fieldwise.errors import listed

if TYPE_CHECKING:
    from fieldwise.replay.field import Recording

app = typer.Typer()
PANEL = "Try it"
USUAL_PORT = 8000


@contextmanager
def _fielded(
    recording: "Recording", budget: float | None, seed: int, port: int, own_database: bool, **definition: Any
) -> Iterator[tuple[Study, str]]:
    from fieldwise import logs
    from fieldwise.replay import field as replay
    from fieldwise.replay import open_answers
    from fieldwise.settings import Settings

    logs.configure("warning")
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings.load()
        if own_database or "database_url" not in settings.model_fields_set:
            settings.database_url = f"sqlite:///{folder}/replay.db"
        if own_database:
            settings.redis_url = None
            settings.admin_key = None
            settings.public_url = None
        with (
            replay.with_recorded_model(settings, recording) as (settings, model),
            replay.local_service(settings, port) as (client, key),
        ):
            study = replay.create(client, recording, budget, model, **definition)
            with output.progress() as bars:
                fielding = bars.add_task("Fielding", total=definition.get("completes", budget))
                predicting = bars.add_task("Predicting", total=None)
                replay.field(study, recording, seed, lambda cost: bars.advance(fielding, cost))
                replay.wait_for_predictions(
                    study, lambda done, total: bars.update(predicting, completed=done, total=total)
                )
            if recording.codes:
                open_answers.check(study, recording.codes)
            _report(study, recording)
            yield study, key


def _report(study: Study, recording: "Recording") -> None:
    import numpy as np

    from fieldwise.replay import open_answers

    status = study.status()
    estimates = study.estimates()
    rows = []
    held = 0
    answers = recording.answers if recording.qualifies is None else recording.answers[recording.qualifies]
    truths: list[float | None] = []
    for question, column in zip(recording.questions, answers.T, strict=True):
        values = column[~np.isnan(column)]
        truths += [
            float(measure.low + measure.span * measure.on_unit_scale(values).mean()) if len(values) else None
            for measure in question.measures
        ]
    if recording.codes:
        truths += open_answers.true_shares(recording.codes, recording.qualifies)
    for truth, row in zip(truths, estimates, strict=True):
        low = row["ci_low"]
        high = row["ci_high"]
        held += low is not None and high is not None and low <= (truth or 0) <= high
        name = row["question_id"] + (f": {row['label']}" if row["option"] else "")
        counts = (row["n"], row["n_paired"], row["n_pool"])
        rows.append((name, *counts, row["human_mean"], row["estimate"], output.interval(low, high), truth))
    output.table(("question", "n", "paired", "pool", "human", "estimate", "95% interval", "truth"), rows)
    total, paired = (sum({row["question_id"]: row[name] for row in estimates}.values()) for name in ("n", "n_paired"))
    say(f"\nSpent {status['spent']:g} of {status['budget']:g} on {total} answers, {paired} of them paired.")
    if recording.qualifies is not None:
        say(
            "{complete} completes; {screened_out} screened out, and {over_quota} over quota.".format(
                **status["respondents"]
            )
        )
    intervals = sum(row["ci_low"] is not None for row in estimates)
    say(f"{held} of {intervals} intervals hold the truth, which is the mean over all who are eligible in the data.")
    if unanswered := dict.fromkeys(row["question_id"] for row in estimates if not row["n"]):
        say(f"These questions got no answer, so they have no interval: {listed([*unanswered])}.")
    if status["remaining"] >= min(question.cost for question in recording.questions):
        say("The recorded respondents ran out before the budget did.")


@app.command(rich_help_panel=PANEL)
def replay(
    source: Source,
    budget: Annotated[float, typer.Option(min=0, max=1e9)],
    predictions: Annotated[str | None, typer.Option(help="A file in the folder's predictions/, without .csv.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Sets the order of arrival.")] = 0,
) -> None:
    """Field a recorded survey through the service, and print each estimate beside the truth.

    It uses a temporary SQLite file, unless FIELDWISE_DATABASE_URL is set.
    """
    from fieldwise.replay.field import Recording

    data = dataset(source)
    recording = Recording(
        data.questions, data.attributes, data.answers, data.predictions(predictions) if predictions else None
    )
    with _fielded(recording, budget, seed, 0, own_database=False, id=f"replay-{secrets.token_hex(3)}"):
        pass


@app.command(rich_help_panel=PANEL)
def demo(
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="8000 if it is free, or else any.")] = None,
    stay: Annotated[bool, typer.Option("--stay/--exit", help="Leave the service running.")] = True,
) -> None:
    """Field a small simulated survey, and leave the service running. Nothing is kept afterwards."""
    from fieldwise.replay.demo import SETTINGS, recording

    if port is None:
        port = 0
        with suppress(OSError), socket.create_server(("127.0.0.1", USUAL_PORT)):
            port = USUAL_PORT
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    say("Fielding a transit survey. Its respondents, its model and its checker are simulated.\n")
    with (
        suppress(KeyboardInterrupt),
        _fielded(recording(), None, 0, port, own_database=True, **SETTINGS) as (live, key),
    ):
        say(f"\nThe service is at {live.client.url}, and its admin key is {key}")
        if stay:
            say("Press Ctrl-C to stop.")
        # After the #, the key stays in the browser and reaches no log.
        say(f"Open the dashboard: {live.client.url}/dashboard/signin?study={live.id}#{key}")
        while stay:
            time.sleep(1)
