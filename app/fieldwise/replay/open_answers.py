"""The demo's open question: generated answers, a model that codes them by keywords, and a simulated checker."""

import json
from typing import Any

import numpy as np

from fieldwise.client import Study, coding_route
from fieldwise.stats.arrays import Array

QUESTION = {"id": "improve", "kind": "text", "text": "What would most improve the buses?", "module": "closing"}
SECONDS = 10
CHECKS = 60

# Each theme has a label, how often it is mentioned, the words by which the model knows it, and ways to say it.
# Some of the ways lack those words, or have another theme's, so the model makes mistakes.
THEMES = (
    ("Lower fares", 30, ("fare", "cheap", "price"), ("cheaper fares", "bring the price down", "it costs too much")),
    ("More frequent buses", 25, ("often", "more"), ("run them more often", "more buses", "a shorter wait")),
    ("Keeping to time", 20, ("time", "late"), ("turn up on time", "mine is always late", "stick to the schedule")),
    ("Evening service", 10, ("evening", "night"), ("a night bus", "evening services", "let them run late")),
    ("Safety", 9, ("safe", "light"), ("lights at the stops", "make it safer", "more cameras on board")),
    ("Cleanliness", 6, ("clean", "litter"), ("clean the seats", "pick up the litter", "they smell")),
)
OPENINGS = ("", "Please, ", "For me, ", "Honestly, ")
CODES = [{"value": value, "label": label} for value, (label, *_) in enumerate(THEMES, 1)]
NETS = {"Any timing": [2, 3, 4]}


def generated(people: int, rng: np.random.Generator) -> tuple[list[str], list[list[int]]]:
    """Make each person's answer, and the codes that are right for it."""
    chances = np.array([chance for _, chance, _, _ in THEMES]) / sum(chance for _, chance, _, _ in THEMES)
    texts = []
    codes = []
    for _ in range(people):
        themes = rng.choice(len(THEMES), rng.choice([1, 1, 2]), replace=False, p=chances).tolist()
        said = ", and ".join(rng.choice(THEMES[theme][3], p=[0.45, 0.4, 0.15]) for theme in themes)
        texts.append(f"{rng.choice(OPENINGS)}{said}".capitalize())
        codes.append([theme + 1 for theme in themes])
    return texts, codes


def true_shares(codes: list[list[int]], qualifies: Array | None) -> list[float]:
    """Give each code's share among the people who qualify, and then each net's."""
    rows = [[value] for value in range(1, len(THEMES) + 1)] + list(NETS.values())
    ticks = np.array([[not set(row).isdisjoint(chosen) for row in rows] for chosen in codes])
    return list(np.average(ticks, axis=0, weights=qualifies))


def model_reply(prompt: str) -> dict[str, Any]:
    """Code the answer in a request, as the recorded model does. If it is asked for a draft, it lists its themes."""
    reply: dict[str, Any] = {"codes": CODES}
    if prompt.startswith("Answer: "):
        answer = json.loads(prompt.partition("\n")[0].removeprefix("Answer: ")).lower()
        codes = [value for value, (_, _, words, _) in enumerate(THEMES, 1) if any(word in answer for word in words)]
        reply = {"codes": codes, "unsure": not codes}
    return {"message": {"content": json.dumps(reply)}, "finish_reason": "stop"}


def turn_on(study: Study, model: str | None) -> None:
    study.put(coding_route(QUESTION["id"]), model=model, codes=CODES, nets=NETS)


def check(study: Study, right_codes: list[list[int]]) -> None:
    """Check some answers as a person would, and leave the rest for whoever tries the demo."""
    checks = [
        {
            "question_id": answer["question_id"],
            "respondent_id": answer["respondent_id"],
            "codes": right_codes[int(answer["respondent_id"].removeprefix("r"))],
        }
        for answer in study.post("/checks/next", count=CHECKS)["answers"]
    ]
    study.post("/checks", checks=checks)
