"""A small tracker, and walking people through it."""

from tests.support.studies import numeric, scale

QUESTIONS = [numeric("age", 10, 110, module="screener"), scale("owns_car", 2, module="screener")]
QUESTIONS += [scale(f"{module}{n}", module=module) for module in ("cars", "bus", "rail", "air") for n in (1, 2)]
QUESTIONS += [scale("overall", module="closing")]
SETTINGS = {
    "unit": "module",
    "per_respondent": 2,
    "completes": 100,
    "cost_per_complete": 4,
    "attributes": ["sex"],
    "modules": [
        {"id": "screener", "core": True},
        {"id": "cars", "ask_if": "{owns_car} = 1"},
        {"id": "closing", "core": True},
    ],
    "screen_out_if": ["{age} < 18"],
}


def tracker(service, **settings):
    return service.create(*QUESTIONS, **{"budget": None} | SETTINGS | settings)


def interview(study, person, attributes=None, pages=99, **said):
    """The units that they were shown, and the last reply. Whatever is not in `said` is answered with 1, or as 40."""
    reply, shown = study.next_assignment(str(person), attributes), []
    while reply["status"] == "assigned" and len(shown) < pages:
        shown.append(reply["unit"])
        answers = {q["id"]: said.get(q["id"], 1 if q["options"] else 40) for q in reply["questions"]}
        reply = study.next_assignment(str(person), answers=answers, assignment_id=reply["assignment_id"])
    return shown, reply


def dispositions(study):
    return {name: count for name, count in study.status()["respondents"].items() if count}


def quotas(study):
    return {each["id"]: (each["complete"], each["held"]) for each in study.status()["quotas"]}
