"""Field a world's study through the service, with all that can happen to a study."""

import csv
import io
import json

import numpy as np

from fieldwise.auth.callers import Caller, Role
from fieldwise.borrowing.refits import Refits
from fieldwise.fielding import service as fielding
from fieldwise.fielding.schemas import Call
from tests.support import borrowing
from tests.support.studies import exported, send
from tests.support.truth.worlds import ARMS, REGIONS, SIZE, TARGETS, Known

AT_ONCE = 20  # people in the field
WEST = REGIONS.index("West")
ADMIN = Caller(id="admin", role=Role.ADMIN, study=None)


class Life:
    """One study's. Whoever comes is a fair draw from the population, so its figures are the truth."""

    def __init__(self, service, world, rng):
        self.service, self.world, self.rng = service, world, rng
        self.people = int(rng.integers(500, 1000))
        self.per_respondent = int(rng.integers(2, 4 if world.has_leaders else len(world.rotating)))
        self.has_file, self.has_quota = rng.random() < 0.5, rng.random() < 0.3
        self.has_predictions = rng.random() < 0.25
        self.copies = {}  # of a question, by the id of the one that was added late

    def definition(self):
        rng, world = self.rng, self.world
        settings = {"per_respondent": self.per_respondent}
        if rng.random() < 0.35:
            seconds = [each["seconds"] for each in world.modules if "seconds" in each]
            settings = {"interview_seconds": 45 + round(self.per_respondent * np.mean(seconds))}
        if self.has_quota:
            settings["quotas"] = [{"id": "west", "when": "{region} = 'West'", "max": round(0.15 * self.people)}]
        settings |= {"completes": 10 * self.people, "budget": None} if rng.random() < 0.5 else {"budget": 10**7}
        return settings | {
            "unit": "module",
            "modules": world.modules,
            "attributes": ["region"],
            "experiments": [{"id": "frame", "arms": [{"id": arm} for arm in ARMS]}],
            "screen_out_if": ["{age} < 18"],
            "population": {"region": TARGETS},
            "policy": str(rng.choice(["ucb", "ucb", "uniform"])),
            "model": "supplied" if self.has_predictions else None,
        }

    def live(self):
        """The first wave, closed and fitted."""
        world, rng = self.world, self.rng
        study = self.service.create(*world.questions, **self.definition())
        self.sample = rng.choice(SIZE, self.people, replace=False)
        # Those who come by a file lean far to one side. The West has a quota, so its people all come to us.
        by_file = self.has_file & (world.leaning[self.sample] + rng.normal(0, 0.7, self.people) > 0.3)
        by_file &= world.region[self.sample] != WEST
        fielded, imported = self._in_order_of_arrival(self.sample[~by_file]), self.sample[by_file]
        is_file_first = rng.random() < 0.3
        if self.has_file and is_file_first:
            self._import(study, imported)
        early, late = np.split(fielded, [int(rng.uniform(0.3, 0.7) * len(fielded))])
        self.field(study, early)
        self._change(study)
        self.field(study, late)
        if self.has_file and not is_file_first:
            self._import(study, imported)
        self._ask_some_again(study, fielded)
        self._weed(study, fielded)
        study.post("/close")
        self._predict(study)
        self._copy_a_question(study)
        self._fit(study)
        return study

    def next_wave(self, study):
        """Nothing has changed in the population, and some of the same people come again."""
        rng = self.rng
        wave = study.client.study(study.post("/next-wave", id=f"{study.id}-2")["id"])
        wave.post("/launch")
        returning = self.sample[rng.random(self.people) < rng.choice([0, 0.6])]
        new = rng.choice(np.setdiff1d(np.arange(SIZE), self.sample), self.people - len(returning), replace=False)
        self.field(wave, self._in_order_of_arrival(np.concatenate([returning, new])))
        wave.post("/close")
        self.check_codes(wave)
        self._fit(wave)
        return wave

    def code(self, study, rng):
        """After the close, the open question gets a codeframe, and a model codes it."""
        self.model_codes = self.world.themes(rng)
        question = self.world.known["why"].question
        study.put("/coding/why", model="supplied", codes=question["options"], nets=question["nets"])
        self.check_codes(study)

    def check_codes(self, study):
        """A few answers are checked because the model has them wrong, and 200 as the queue hands them out."""
        known = self.world.known["why"]
        people = {row["respondent_id"]: int(row["respondent_id"][1:]) for row in exported(study, "texts")}
        by_model = {name: (1 + np.flatnonzero(self.model_codes[person])).tolist() for name, person in people.items()}
        supplied = [{"respondent_id": name, "codes": codes} for name, codes in by_model.items()]
        study.post("/coding/why/predictions", predictions=supplied)

        def check(names):
            checks = [
                {"question_id": "why", "respondent_id": name, "codes": known.answer(people[name])} for name in names
            ]
            study.post("/checks", checks=checks)

        check(each["respondent_id"] for each in study.post("/checks/next", count=100)["answers"])
        check([name for name, person in people.items() if by_model[name] != known.answer(person)][:20])
        check(each["respondent_id"] for each in study.post("/checks/next", count=100)["answers"])

    def _fit(self, study):
        """As the worker would, without waiting for its next round."""
        Refits(self.service.store, stopping=lambda: False, rest=lambda seconds: None).run(study.id)
        borrowing.fitted(study)

    def _in_order_of_arrival(self, people):
        """By their leaning, or in batches of one kind. Whom the West's quota turns away must be left to chance."""
        world, rng = self.world, self.rng
        lateness = world.leaning[people] + rng.normal(0, rng.choice([0.3, 1.0]), len(people))
        if rng.random() < 0.3:
            lateness = rng.random(12)[rng.integers(6, size=len(people)) + 6 * world.is_keen[people]]
        in_west = world.region[people] == WEST
        lateness[in_west] = rng.choice(lateness, in_west.sum()) if self.has_quota else lateness[in_west]
        return people[np.argsort(lateness + 1e-6 * rng.random(len(people)))]

    # The field

    def _call(self, study, route, calls):
        """The calls are handled together, as those that arrive at one moment are."""
        tickets = [fielding.Ticket(route, ADMIN, Call.model_validate(each), each) for each in calls]
        replies = fielding.handle(self.service.store, study.id, tickets) if tickets else []
        for reply in replies:
            if isinstance(reply, Exception):
                raise reply
        return replies

    def field(self, study, people, prefix="p"):
        for start in range(0, len(people), AT_ONCE):
            some = people[start : start + AT_ONCE].tolist()
            # A few slip, and correct it later: they leave out a brand that they know, or give a wrong region.
            forgetful = [person for person in some if self.rng.random() < 0.03]
            misplaced = [person for person in some if self.rng.random() < 0.02 and self.world.region[person] == 3]
            self._interview(study, {f"{prefix}{person}": person for person in some}, forgetful, misplaced)
            corrections = [
                {"respondent_id": f"{prefix}{person}", "answers": {"aware": self.world.known["aware"].answer(person)}}
                for person in forgetful
                if f"{prefix}{person}" in self._finished
            ]
            self._call(study, "responses", corrections)
            self._interview(study, {each["respondent_id"]: int(each["respondent_id"][1:]) for each in corrections})

    def _interview(self, study, people, forgetful=(), misplaced=()):
        calls, self._finished = [], set()
        for name, person in people.items():
            attributes = {"region": "Elsewhere" if person in misplaced else REGIONS[self.world.region[person]]}
            calls.append(
                {"respondent_id": name, "attributes": attributes, "variables": {"frame": ARMS[self.world.arm[person]]}}
            )
        while calls:
            replies, going_on = self._call(study, "next-assignment", calls), []
            for call, reply in zip(calls, replies, strict=True):
                name, person = call["respondent_id"], people[call["respondent_id"]]
                if reply["status"] != "assigned":
                    self._finished |= {name} if reply["status"] == "finished" else set()
                    continue
                answers = {each["id"]: self._answer(each["id"], person) for each in reply["questions"]}
                if "aware" in answers and person in forgetful:
                    answers["aware"] = answers["aware"][1:]
                going_on.append({"respondent_id": name, "answers": answers, "assignment_id": reply["assignment_id"]})
                going_on[-1]["attributes"] = {"region": REGIONS[self.world.region[person]]}
            calls = going_on

    def _answer(self, question, person):
        if question == "why":
            return f"Because {person}"
        known = self.world.known.get(self.copies.get(question, question))
        return known.answer(person) if known else None

    def _change(self, study):
        """In mid-field a question comes to matter more, and the interview may grow."""
        name = f"{self.rng.choice([each for each in self.world.rotating if each != 'tasks'])}_uses"
        study.set_weights({name: float(self.rng.choice([3, 8]))})
        if self.rng.random() < 0.3 and "interview_seconds" not in study.get(""):
            study.adjust(per_respondent=self.per_respondent + 1)

    def _weed(self, study, fielded):
        """Some people who gave another's answers are excluded, and a few ask to be erased."""
        world = self.world
        extreme = np.argsort(np.where(world.region == WEST, np.inf, world.leaning))[:25]
        self.field(study, extreme, prefix="x")
        study.exclude([f"x{person}" for person in extreme], "not real")
        for person in self.rng.choice(fielded, 2, replace=False):
            study.erase(f"p{person}")

    # Files

    def _import(self, study, people):
        """Another platform asked them everything, or some of the modules that they were eligible for."""
        world, rng = self.world, self.rng
        most, with_probabilities = rng.choice([2, 2, 99]), rng.random() < 0.4
        rows = []
        for person in people:
            eligible = [name for name, who in world.eligible.items() if who[person]]
            given = {"opening", "closing", *rng.permutation(eligible)[:most]}
            row = {
                "id": f"p{person}",
                "Finished": 1,
                "region": REGIONS[world.region[person]],
                "frame": ARMS[world.arm[person]],
                "why": self._answer("why", person),
            }
            for name, known in world.known.items():
                is_asked = known.question["module"] in given and known.applies[person]
                row[name] = _cell(known.answer(person)) if is_asked else ""
            for name in world.rotating if with_probabilities else ():
                row[f"probability.{name}"] = min(most / len(eligible), 1) if name in given else ""
            rows.append(row)
        send(study, _csv(rows), answer_format="value", unticked="not_shown")

    def _ask_some_again(self, study, fielded):
        """A file has one more module for those fielded people who lean one way, whether or not they drew it."""
        world, rng = self.world, self.rng
        if rng.random() > 0.25:
            return
        module = rng.choice([each for each in world.rotating if each != "tasks"])
        own = {name: known for name, known in world.known.items() if known.question["module"] == module}
        counted = {row["respondent_id"] for row in exported(study, "answers-wide")}
        rows = [
            {"id": f"p{person}"}
            | {name: _cell(known.answer(person)) if known.applies[person] else "" for name, known in own.items()}
            for person in fielded
            if f"p{person}" in counted and world.eligible[module][person] and world.leaning[person] + rng.normal() > 0.5
        ]
        send(study, _csv(rows), answer_format="value", unticked="not_shown")

    def _predict(self, study):
        """A model that is biased, and knows part of each answer."""
        if not self.has_predictions:
            return
        ids, world = [row["respondent_id"] for row in exported(study, "answers-wide")], self.world
        people, columns = np.array([int(each[1:]) for each in ids]), {}
        for name, known in world.known.items():
            question = known.question
            if known.kind == "single" and question["module"] in world.eligible and "nets" in question:
                noise = self.rng.normal(0.4, 1, len(people))
                columns[name] = np.round(np.clip(known.numbers[people, 0] + noise, 1, known.numbers.max()), 2)
        if columns:
            send(
                study,
                _csv([{"id": each} | {name: own[at] for name, own in columns.items()} for at, each in enumerate(ids)]),
                "/predictions",
            )

    def _copy_a_question(self, study):
        """After the close, a question is added to a module, and a file has its answers for all who had the module."""
        world = self.world
        name = f"{self.rng.choice([each for each in world.rotating if each != 'tasks'])}_uses"
        original: Known = world.known[name]
        study.post("/questions", questions=[original.question | {"id": "copy"}])
        rows = [{"id": row["respondent_id"], "copy": row[name]} for row in exported(study, "answers-wide") if row[name]]
        send(study, _csv(rows), answer_format="value")
        self.copies["copy"] = name


def _cell(answer):
    return "" if answer is None else json.dumps(answer)


def _csv(rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()
