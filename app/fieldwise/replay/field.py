"""Field recorded respondents through the real service, over HTTP."""

import math
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import uvicorn
from pydantic import SecretStr

from fieldwise.client import Client, Study
from fieldwise.db.migrate import migrate
from fieldwise.errors import Invalid, Unavailable
from fieldwise.questionnaire.question import Scalar
from fieldwise.records.store import Store
from fieldwise.replay import open_answers, recorded_model
from fieldwise.server import Server
from fieldwise.settings import Model, Settings
from fieldwise.stats.arrays import Array

STALL_SECONDS = 120


@dataclass
class Recording:
    questions: list[Scalar]
    attributes: list[dict[str, str]]
    answers: Array
    predictions: Array | None
    qualifies: Array | None = None  # If the study has a screener, this says who passes it.
    # If it has the demo's open question, these are each person's answer, and the codes that are right for it.
    texts: list[str] | None = None
    codes: list[list[int]] | None = None


@contextmanager
def in_background(server: uvicorn.Server) -> Iterator[str]:
    """Serve on loopback from a thread, and give the URL."""
    try:
        listener = socket.create_server(("127.0.0.1", server.config.port))
    except OSError as error:
        raise Invalid(
            f"cannot listen on port {server.config.port} ({error.strerror}); choose another with --port"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        while not server.started:
            if not thread.is_alive():
                raise Unavailable("the service did not start; its log says why")
            time.sleep(0.01)
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    finally:
        server.should_exit = True
        thread.join()
        listener.close()


@contextmanager
def local_service(settings: Settings, port: int = 0) -> Iterator[tuple[Client, str]]:
    """Run the service with its worker, and yield an admin's client for it and the admin key."""
    key = settings.admin_key or SecretStr(f"fw_admin_{secrets.token_urlsafe(24)}")
    store = Store(settings.model_copy(update={"admin_key": key}))
    migrate(store.database)
    with (
        in_background(Server(store, "127.0.0.1", port, with_worker=True)) as url,
        Client(url, key.get_secret_value()) as client,
    ):
        yield client, key.get_secret_value()


@contextmanager
def with_recorded_model(settings: Settings, recording: Recording) -> Iterator[tuple[Settings, str | None]]:
    """Yield settings that have the recorded model, and its name.

    It is new each time, so no real model is ever called.
    """
    if recording.predictions is None:
        yield settings, None
        return
    app = recorded_model.endpoint(recording.questions, recording.predictions)
    with in_background(uvicorn.Server(uvicorn.Config(app, port=0, log_config=None, access_log=False))) as url:
        name = f"recorded-{secrets.token_hex(2)}"
        model = Model(model="recorded", base_url=f"{url}/v1", concurrency=16)
        yield settings.model_copy(update={"models": settings.models | {name: model}}), name


def create(client: Client, recording: Recording, budget: float | None, model: str | None, **settings: Any) -> Study:
    answered = ~np.isnan(recording.answers)
    if not answered.any():
        raise Invalid("answers.csv: it has no answers")
    # Each person is asked enough questions to spend the budget, with half as many again to spare.
    needed = 1.5 * (budget or 0) / min(question.cost for question in recording.questions) / len(answered)
    questions = [question.written | {"answer_format": None} for question in recording.questions]
    if recording.texts:
        questions.append(open_answers.QUESTION | {"seconds": open_answers.SECONDS})
    definition = {
        "budget": budget,
        "model": model,
        "per_respondent": min(max(math.ceil(needed), 3), len(recording.questions)) if budget else 1,
        "attributes": [
            *dict.fromkeys(name for person in recording.attributes for name in person),
            recorded_model.RECORD,
        ],
        "answer_format": "value",
        "llm_budget": {"calls": 10**9},
        "questions": questions,
    }
    study = client.create_study(definition | settings)
    if recording.texts:
        open_answers.turn_on(study, model)
    return study


def field(study: Study, recording: Recording, seed: int, advance: Callable[[float], None]) -> None:
    """Field people in a random order until the study is full. `advance` is told of the money, or the completes."""
    is_interview = recording.qualifies is not None
    costs = {question.id: question.cost for question in recording.questions}
    for person in np.random.default_rng(seed).permutation(len(recording.answers)):
        given = {q.id: value for q, value in zip(recording.questions, recording.answers[person], strict=True)}
        name = f"r{person}"
        attributes = recording.attributes[person] | {recorded_model.RECORD: str(person)}
        exclude = [] if is_interview else [question_id for question_id, value in given.items() if math.isnan(value)]
        if recording.texts:
            given[open_answers.QUESTION["id"]] = recording.texts[person]
        reply = study.next_assignment(name, attributes, exclude=exclude)
        while reply["status"] == "assigned":
            answers = {question["id"]: given[question["id"]] for question in reply["questions"]}
            reply = study.next_assignment(name, answers=answers, assignment_id=reply["assignment_id"])
            advance(reply["status"] == "finished" if is_interview else sum(map(costs.__getitem__, answers)))
        if reply["status"] in ("full", "paused", "closed"):
            return


def wait_for_predictions(study: Study, progress: Callable[[int, int], None]) -> dict[str, Any]:
    """Wait for the predictions, and return the final status. Give up if nothing has finished for a while."""
    last = -1
    since = time.monotonic()
    while True:
        status = study.status()
        finished = status["predictions_done"] + status["predictions_failed"]
        progress(finished, finished + status["predictions_pending"])
        if not status["predictions_pending"]:
            return status
        if finished != last:
            last = finished
            since = time.monotonic()
        elif time.monotonic() - since > STALL_SECONDS:
            causes = " ".join(notice["detail"] for notice in status["attention"])
            raise Unavailable(f"predictions have stalled. {causes or 'Is Redis running?'}")
        time.sleep(0.2)
