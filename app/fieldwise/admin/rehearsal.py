"""Fill a throw-away copy of a study with made-up respondents, to check its logic and tables before launch."""

import math
import random
import secrets
from typing import Any

from fieldwise.admin import service
from fieldwise.auth.callers import Caller, Role
from fieldwise.errors import Invalid, validated
from fieldwise.fielding import service as fielding
from fieldwise.fielding.schemas import Call
from fieldwise.questionnaire.conditions import Reference, parse
from fieldwise.records.store import Store
from fieldwise.studies.definitions import Definition
from fieldwise.studies.replies import StudyReply
from fieldwise.studies.study import Study
from fieldwise.values import as_text, plain

PEOPLE = 200
MOST_ANSWERS = 20_000


def _attribute_values(study: Study) -> dict[str, list[str]]:
    """Those that the study itself names, with some on each side of a number that a condition compares."""
    definition = study.definition
    found = {name: list[str]() for name in study.definition.attributes}
    texts = [*definition.screen_out_if, *(each.when for each in definition.quotas)]
    texts += [text for values in definition.groups.values() for text in values.values()]
    texts += [each.ask_if for each in definition.modules if each.ask_if]
    texts += [text for question in study.questions for text in question.conditions.values()]
    for each in (comparison for text in texts for comparison in parse(text).comparisons):
        if (
            isinstance(each.left, Reference)
            and each.left.name in found
            and not isinstance(each.right, Reference | None)
        ):
            for constant in each.right if isinstance(each.right, list) else [each.right]:
                near = (
                    [constant - 1, constant, constant + 1] if isinstance(constant, int | float) else [constant, "other"]
                )
                found[each.left.name] += [str(as_text(value)) for value in near]
    asked = {each.name: each.options for each in definition.link.attributes} if definition.link else {}
    return {
        name: list(definition.population.get(name) or asked.get(name) or own or "ABC") for name, own in found.items()
    }


def _answer(study: Study, shown: dict[str, Any], rng: random.Random) -> Any:
    question = study.questions[study.question_numbers[shown["id"]]]
    options = shown["options"]
    values = [each["value"] for each in options]
    if question.expected:
        return question.expected[0]
    if question.kind == "number" and shown.get("whole"):
        return rng.randint(math.ceil(shown["min"]), math.floor(shown["max"]))
    if question.kind == "number":
        value = rng.uniform(shown["min"], shown["max"])
        return min(max(round(value, 0 if shown["max"] - shown["min"] >= 5 else 2), shown["min"]), shown["max"])
    if question.kind == "text" or not values:
        return "A made-up answer" if question.kind == "text" else ""
    if question.kind == "multi":
        first = rng.choice(values)
        together = [o["value"] for o in options if not (o.get("exclusive") or o["missing"])]
        return sorted({first, rng.choice(together)}) if first in together else [first]
    if question.kind == "allocate":
        return {as_text(rng.choice(values)): plain(shown["total"])}
    return rng.sample(values, len(values)) if question.kind == "rank" else rng.choice(values)


def rehearse(store: Store, study_id: str, actor: str) -> StudyReply:
    """The copy has no model and no link, so it costs nothing and nobody real can enter it."""
    definition = store.study(study_id).definition
    if definition.panel:
        raise Invalid("a panel's rounds need its members and a trained model, so it has no test copy")
    changes = {"id": f"{study_id[:54]}-test-{secrets.token_hex(2)}", "model": None, "link": None, "follows": None}
    changes["title"] = f"Made-up respondents: {definition.title or study_id}"[:1000]
    copy = service.create(store, validated(Definition, dict(definition) | changes), actor)
    study = store.study(copy.id)
    rng = random.Random(0)
    key = Caller(actor, Role.ADMIN, None)
    answered = 0
    values = _attribute_values(study)
    for start in range(0, PEOPLE, 25):
        calls: list[dict[str, Any]] = [
            {
                "respondent_id": f"made-up-{number + 1}",
                "attributes": {name: rng.choice(own) for name, own in values.items()},
            }
            for number in range(start, start + 25)
            if answered < MOST_ANSWERS
        ]
        while calls:
            tickets = [fielding.Ticket("next-assignment", key, validated(Call, each), each) for each in calls]
            replies = zip(calls, fielding.handle(store, study.id, tickets), strict=True)
            calls = []
            for call, reply in replies:
                if isinstance(reply, dict) and reply["status"] == "assigned":
                    said = {q["id"]: _answer(study, q, rng) for q in reply["questions"] if q["kind"] != "info"}
                    page = {"assignment_id": reply["assignment_id"], "answers": said, "answer_format": "value"}
                    calls.append({"respondent_id": call["respondent_id"]} | page)
                    answered += len(said)
    return copy
