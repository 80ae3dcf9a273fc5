"""Show what a study's predictions will be asked and will cost, before any money is spent."""

from typing import Any

from pydantic import BaseModel

from fieldwise.errors import Invalid, NotFound
from fieldwise.fielding import profiles
from fieldwise.fielding.schemas import Profile
from fieldwise.predictions import personal, providers
from fieldwise.predictions.providers import Request
from fieldwise.predictions.usage import Usage
from fieldwise.records import queries
from fieldwise.records.remaining import answers_left
from fieldwise.records.rows import Person, Record
from fieldwise.records.store import Store
from fieldwise.routing import serving
from fieldwise.studies.definitions import LlmBudget
from fieldwise.studies.study import Study
from fieldwise.values import Name

SAMPLED = 20  # A call's size is forecast from this many people and questions.
USUAL_OUTPUT_TOKENS = 10


class Preview(Profile):
    question_id: Name
    person_id: Name | None = None


class PromptPreview(BaseModel):
    model: str
    system: str
    user: str
    request: dict[str, Any]


class CostForecast(BaseModel):
    paired_calls: int
    most_calls: int
    input_tokens_per_call: int
    output_tokens_per_call: int
    prices: dict[str, list[float | None]]
    paired_money: float | None
    most_money: float | None
    budget: LlmBudget
    budget_covers_paired: bool


def _request(store: Store, study: Study, record: Record, question: int) -> tuple[str, Request]:
    if not study.predictor or study.queue is None:
        raise Invalid("this study calls no model; set its model first", "model")
    if question not in study.predicted:
        raise Invalid("its kind is not predicted", "question_id")
    name, route = serving.route(store.settings, study, record, question)
    model = store.settings.model(name)
    pinned = study.predictor.pinned.get(name)
    features = pinned.features if pinned else providers.FEATURES[model.provider]
    return name, Request(model, personal.prompt_for(study, record, question, route), features)


def _imagined(profile: profiles.Checked) -> Record:
    return Record(Person(0, 0, "", "", "upload", profile.attributes, profile.history, None, None))


def preview(store: Store, study_id: str, wanted: Preview) -> PromptPreview:
    with store.read(study_id) as reader:
        study = reader.study
        person = _imagined(profiles.check(reader.study, wanted))
        if wanted.person_id:
            people = queries.people_by_id(reader.connection, study, [wanted.person_id])
            if not people:
                raise NotFound("the study has no such person; leave it out and send attributes instead", "person_id")
            (person,) = queries.records(reader.connection, people)
    name, request = _request(store, study, person, study.question_number(wanted.question_id, "question_id"))
    return PromptPreview(model=name, system=request.prompt.system, user=request.prompt.user, request=request.body)


def forecast(store: Store, study_id: str) -> CostForecast:
    """Forecast a study's calls: the paired predictions that its budget will bring, and at most its full pools."""
    with store.read(study_id) as reader:
        study = reader.study
        study_row = reader.row
        people = queries.records(reader.connection, queries.people_by_rank(reader.connection, study, "", SAMPLED))
        draws = int(answers_left(reader))
        rotating = study.pooled
        asked = sum(reader.tallies.unit(study.unit_of[number]).assigned for number in rotating)
    people = people or [_imagined(profiles.Checked(dict.fromkeys(study.definition.attributes, "a typical value")))]
    questions = list(study.predicted)[:: len(study.predicted) // SAMPLED + 1]
    requests = [_request(store, study, person, question)[1] for person in people for question in questions]
    usage = Usage.model_validate(study_row.usage)
    output = usage.output_tokens / usage.calls if usage.output_tokens else USUAL_OUTPUT_TOKENS
    price = sum(request.model.price(request.prompt.tokens, output) for request in requests) / len(requests)
    priced = all(request.model.input_price is not None for request in requests)
    paired = asked + draws
    everyone = (study_row.people + draws) * len(rotating)
    most = min(paired + study.definition.pool_size * len(rotating), max(everyone, paired))
    budget = study.definition.llm_budget
    return CostForecast(
        paired_calls=paired,
        most_calls=most,
        input_tokens_per_call=round(sum(request.prompt.tokens for request in requests) / len(requests)),
        output_tokens_per_call=round(output),
        prices={request.model.model: [request.model.input_price, request.model.output_price] for request in requests},
        paired_money=paired * price if priced else None,
        most_money=most * price if priced else None,
        budget=budget,
        budget_covers_paired=paired <= budget.calls and paired * price <= budget.money,
    )
