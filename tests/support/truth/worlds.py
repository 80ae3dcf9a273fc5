"""A questionnaire made at random, and a population that would answer it."""

from dataclasses import dataclass, field

import numpy as np

from tests.support.studies import numeric, scale

SIZE = 40_000
REGIONS, REGION_SHARES = ("North", "South", "West", "Abroad"), (0.42, 0.35, 0.22, 0.01)
TARGETS = {"North": 0.3, "South": 0.3, "West": 0.4}  # the few who are abroad have no margin
ARMS = ("gain", "loss")
ANSWERS, DOES_NOT_KNOW, SKIPS = range(3)
DONT_KNOW = 99
PARTWORTHS = {"speed": 0.8, "price": -0.5}


@dataclass
class Known:
    """What everyone would say to one question. Arrays are by person."""

    question: dict
    numbers: np.ndarray  # a column for each option of a list, and otherwise one
    applies: np.ndarray
    manner: np.ndarray  # ANSWERS, DOES_NOT_KNOW or SKIPS
    hidden: dict = field(default_factory=dict)  # by an option's place, who is not shown it

    @property
    def kind(self):
        return self.question.get("kind", "single" if "options" in self.question else "number")

    def answer(self, person):
        """As a platform would send it."""
        numbers = self.numbers[person]
        if self.manner[person] != ANSWERS:
            return None if self.manner[person] == SKIPS else DONT_KNOW
        if self.kind == "multi":
            return (1 + np.flatnonzero(numbers)).tolist()
        if self.kind == "rank":
            return (1 + np.argsort(numbers)).tolist()
        if self.kind == "allocate":
            return {str(place + 1): float(amount) for place, amount in enumerate(numbers)}
        return float(numbers[0])


class World:
    """People differ greatly, in a leaning that moves their answers, when they come and how they are reached."""

    def __init__(self, rng):
        self.rng = rng
        self.region = rng.choice(len(REGIONS), SIZE, p=REGION_SHARES)
        self.arm = rng.integers(2, size=SIZE)
        self.is_keen = rng.random(SIZE) < 0.5  # they know most brands, where the rest know two
        # In some markets the rest all know the same two brands, and are very unlike the keen.
        self.has_leaders = rng.random() < 0.4
        own, of_keen = (0.6, 2.5) if self.has_leaders else (1, 1)
        self.leaning = own * rng.normal(size=SIZE) + 0.5 * (self.region == 1)
        self.leaning += rng.choice([-1, 1]) * of_keen * (self.is_keen - 0.5)
        self.age = np.round(np.clip(45 + 8 * self.leaning + 12 * rng.normal(size=SIZE), 16, 90))
        self.known, self.modules, self.questions, self.eligible = {}, [], [], {}
        brands = 6 if self.has_leaders else int(rng.integers(3, 6))
        self.aware = np.where(self.is_keen[:, None], rng.random((SIZE, brands)) < 0.9, False)
        obscurity = rng.random((SIZE, brands)) + self.has_leaders * (np.arange(brands) > 1)
        np.put_along_axis(self.aware, obscurity.argsort(axis=1)[:, :2], True, axis=1)
        self._opening(brands)
        for brand in range(brands):
            self._module(f"brand{brand + 1}", self.aware[:, brand], ask_if=f"{{aware}} contains {brand + 1}")
        for topic in range(int(rng.integers(0, 1 if self.has_leaders else 4))):
            self._module(f"topic{topic + 1}", np.ones(SIZE, bool))
        if rng.random() < 0.4:
            self._conjoint()
        self.modules.append({"id": "closing", "core": True})
        self._add(scale("offer", module="closing"), self._points(self._latent() + 0.6 * self.arm, 5))
        self.questions.append({"id": "why", "kind": "text", "text": "Why?", "module": "closing"})

    @property
    def rotating(self):
        return list(self.eligible)

    def themes(self, rng):
        """The codes of everyone's open answer, as a tick-all, and a model's, which misses half of one in the West."""
        right = np.outer(self.leaning, [0.6, -0.5, 0.3, 0]) + rng.normal([-0.2, -0.6, -1, -1.5], 1, (SIZE, 4)) > 0
        model = np.where(right, rng.random(right.shape) > 0.1, rng.random(right.shape) < 0.03)
        model[(self.region == REGIONS.index("West")) & (rng.random(SIZE) < 0.5), 0] = False
        question = scale("why", 4, kind="multi", nets={"Either": [1, 2]}, module="closing")
        self.known["why"] = Known(question, 1.0 * right, np.ones(SIZE, bool), np.full(SIZE, ANSWERS))
        return model

    def _latent(self):
        rng = self.rng
        return rng.uniform(0.4, 1.2) * rng.choice([-1, 1]) * self.leaning + rng.normal(rng.normal(0, 0.3), 0.8, SIZE)

    def _points(self, latent, count):
        return 1.0 + np.digitize(latent, np.linspace(-2.2, 2.2, count + 1)[1:-1])[:, None]

    def _tastes(self, count):
        return np.column_stack([self._latent() for _ in range(count)])

    def _add(self, question, numbers, applies=True, manner=ANSWERS, hidden=None):
        self.questions.append(question)
        applies, manner = np.broadcast_to(applies, SIZE), np.broadcast_to(manner, SIZE)
        self.known[question["id"]] = Known(question, 1.0 * numbers, applies, manner, hidden or {})

    def _opening(self, brands):
        self.modules.append({"id": "opening", "core": True})
        self.questions.append({"id": "hello", "kind": "info", "text": "Welcome.", "module": "opening"})
        self._add(numeric("age", 10, 100, module="opening"), self.age[:, None])
        self._add(scale("aware", brands, kind="multi", module="opening", required=True), self.aware)

    def _module(self, name, eligible, **settings):
        """Its first question is a yes or no that everyone answers, which others can be cut by."""
        rng = self.rng
        self.modules.append({"id": name, "seconds": float(np.round(rng.lognormal(3.3, 0.5))), **settings})
        self.eligible[name] = eligible
        uses = self._points(self._latent(), 2)
        self._add(scale(f"{name}_uses", 2, module=name), uses, eligible)
        makers = (self._scale, self._scale, self._list, self._number, self._tick_all, self._ranking, self._constant_sum)
        for place in range(int(rng.integers(1, 3))):
            more, applies = {"module": name}, eligible
            if rng.random() < 0.2:
                more["ask_if"], applies = f"{{{name}_uses}} = 2", eligible & (uses[:, 0] == 2)
            makers[rng.integers(len(makers))](f"{name}_{place}", more, applies)

    def _manner(self, unsure=0.0):
        """Those who lean one way are likelier to skip, and to say that they do not know."""
        luck = self.rng.random(SIZE) / np.where(self.leaning > 0, 1.5, 0.5)
        return np.where(luck < unsure, DOES_NOT_KNOW, np.where(luck < unsure + 0.05, SKIPS, ANSWERS))

    def _scale(self, name, more, applies):
        count = int(self.rng.choice([4, 5, 7]))
        question = scale(name, count, nets={"Ends": [1, count]}, **more)
        unsure = self.rng.choice([0, 0.12])
        if unsure:
            question["options"].append({"value": DONT_KNOW, "label": "Don't know", "missing": True})
        self._add(question, self._points(self._latent(), count), applies, self._manner(unsure))

    def _list(self, name, more, applies):
        self._add(
            scale(name, 4, nominal=True, **more), 1 + self._tastes(4).argmax(axis=1)[:, None], applies, self._manner()
        )

    def _number(self, name, more, applies):
        amount = np.round(np.clip(200 * np.exp(0.35 * self._latent()), 0, 2000), 2)
        self._add(numeric(name, 0, 2000, **more), amount[:, None], applies, self._manner())

    def _tick_all(self, name, more, applies):
        """Its last option is shown only outside the North."""
        question, ticks = scale(name, 4, kind="multi", nets={"Either": [1, 2]}, **more), self._tastes(4) > 0.3
        question["options"][3]["ask_if"] = "{region} != 'North'"
        ticks[self.region == 0, 3] = False
        self._add(question, ticks, applies, hidden={3: self.region == 0})

    def _ranking(self, name, more, applies):
        self._add(scale(name, 3, kind="rank", **more), 1 + self._tastes(3).argsort().argsort(), applies, self._manner())

    def _constant_sum(self, name, more, applies):
        liking = np.exp(0.7 * self._tastes(3))
        amounts = np.floor(100 * liking / liking.sum(axis=1, keepdims=True))
        amounts[:, 0] += 100 - amounts.sum(axis=1)
        self._add(scale(name, 3, kind="allocate", **more), amounts, applies, self._manner())

    def _conjoint(self):
        """Choices follow the partworths, among the offers that are shown. One offer is not shown in the South."""
        rng = self.rng
        self.modules.append({"id": "tasks", "seconds": 30})
        self.eligible["tasks"] = np.ones(SIZE, bool)
        for task, features in enumerate(
            ([[1, 0], [0, 0], [2, 1]], [[0, 1], [0, 0], [1, 2]], [[1, 1], [0, 1], [1, -1]])
        ):
            question = scale(f"task{task}", 3, module="tasks", conjoint="offers")
            for option, own in zip(question["options"], features, strict=True):
                option["features"] = dict(zip(PARTWORTHS, own, strict=True))
            question["options"][2]["ask_if"] = "{region} != 'South'"
            utility = np.array(features) @ list(PARTWORTHS.values()) + rng.gumbel(size=(SIZE, 3))
            utility[self.region == 1, 2] = -np.inf
            self._add(question, 1 + utility.argmax(axis=1)[:, None], hidden={2: self.region == 1})
