"""Fill a throw-away copy of a study with made-up respondents, to check its logic and tables before launch."""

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
from fieldwise.values import as_text

PEOPLE = 200
MOST_ANSWERS = 20_000


def _attribute_values(study: Study) -> dict[str, list[str]]:
    """Choose values for each attribute: those of its margin, of the start page or of conditions, or else A, B and C."""
    definition = study.definition
    compared = _compared_values(study)
    asked = {field.name: field.options for field in definition.link.attributes} if definition.link else {}
    return {
        name: list(definition.population.get(name) or asked.get(name) or compared.get(name) or "ABC")
        for name in definition.attributes
    }


def _compared_values(study: Study) -> dict[str, list[str]]:
    """List the constants that conditions compare each variable with, and values beside them that do not match."""
    texts = study.definition.conditions().values()
    values: dict[str, list[str]] = {}
    for comparison in (comparison for text in texts for comparison in parse(text).comparisons):
        if not isinstance(comparison.left, Reference) or isinstance(comparison.right, Reference | None):
            continue
        for constant in comparison.right if isinstance(comparison.right, list) else [comparison.right]:
            is_number = isinstance(constant, int | float)
            near = [constant - 1, constant, constant + 1] if is_number else [constant, "other"]
            values.setdefault(comparison.left.name, []).extend(str(as_text(value)) for value in near)
    return values


def _answers_to(study: Study, page: list[dict[str, Any]], rng: random.Random) -> dict[str, Any]:
    """Make up an answer to each question on a page. Attention checks are passed."""
    answers: dict[str, Any] = {}
    for shown in page:
        question = study.questions[study.question_numbers[shown["id"]]]
        options = {option.value: option for option in question.options}
        offered = [options[option["value"]] for option in shown["options"]]
        if question.expected:
            answers[question.id] = question.expected[0]
        elif options and not offered:
            answers[question.id] = ""
        elif not question.is_screen:
            answers[question.id] = question.made_up_answer(offered, rng)
    return answers


def rehearse(store: Store, study_id: str, actor: str) -> StudyReply:
    """Make the test copy. It has no model and no link, so it costs nothing and nobody real can enter it."""
    definition = store.study(study_id).definition
    if definition.panel:
        raise Invalid("a panel's rounds need its members and a trained model, so it has no test copy")
    changes = {"id": f"{study_id[:54]}-test-{secrets.token_hex(2)}", "model": None, "link": None, "follows": None}
    changes["title"] = f"Made-up respondents: {definition.title or study_id}"[:1000]
    copy = service.create(store, validated(Definition, dict(definition) | changes), actor)
    study = store.study(copy.id)
    rng = random.Random(0)
    caller = Caller(actor, Role.ADMIN, None)
    answered = 0
    values = _attribute_values(study)
    for start in range(0, PEOPLE, 25):
        calls: list[dict[str, Any]] = [
            {
                "respondent_id": f"made-up-{number + 1}",
                "attributes": {name: rng.choice(choices) for name, choices in values.items()},
            }
            for number in range(start, start + 25)
            if answered < MOST_ANSWERS
        ]
        while calls:
            tickets = [fielding.Ticket("next-assignment", caller, validated(Call, call), call) for call in calls]
            replies = zip(calls, fielding.handle(store, study.id, tickets), strict=True)
            calls = []
            for call, reply in replies:
                if isinstance(reply, dict) and reply["status"] == "assigned":
                    answers = _answers_to(study, reply["questions"], rng)
                    page = {"assignment_id": reply["assignment_id"], "answers": answers, "answer_format": "value"}
                    calls.append({"respondent_id": call["respondent_id"]} | page)
                    answered += len(answers)
    return copy
