"""Try several lengths of interview, with a core and without, and keep the cheapest."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fieldwise.errors import Invalid
from fieldwise.planning import core, pilots, words
from fieldwise.planning.drafts import Drafts
from fieldwise.planning.fields import USUAL_PEOPLE, Fields, Trial
from fieldwise.planning.past import NEARLY_ALL, PastWave
from fieldwise.planning.pilots import Pilot, Predicted
from fieldwise.planning.schemas import Core, LlmVerdict, PlanRequest, Priced, PricedLength, PricedPlan, Promise
from fieldwise.predictions.asking import Asker

# These shares of the rotating questions are tried, beside the lengths that have a price.
SHARES = (0.5, 0.25, 0.75, 0.125, 0.375)
MOST_LENGTHS = 6
CORE_SHARE = 0.25  # A proposed core takes at most this share of an interview.
REPEATS = 3  # The cheapest designs are fielded this many times, since the choice and the promise rest on them.
CONTENDERS = 3
LUCK = 0.08  # One field's cost can be too high by about this share.
NOISE = 0.03  # Costs that differ by less than this share are as good as equal.
USUAL_GAIN = 0.8  # This share of a plain split's completes is the first guess at ours.
STEPS = 1 + MOST_LENGTHS + (CONTENDERS + 1) * REPEATS  # A plan reports at most this many steps of progress.


@dataclass(frozen=True, eq=False)
class _Design:
    seconds: float | None  # This is None if everyone is asked everything.
    core: list[int]
    trial: Trial
    priced: Priced

    @property
    def is_repeated(self) -> bool:
        return len(self.trial.widest) == REPEATS


class Planner:
    def __init__(self, past: PastWave, request: PlanRequest, advance: Callable[[], None] = lambda: None) -> None:
        """Prepare a plan. This is quick, and refuses whatever is wrong with the request."""
        self._past = past
        self._request = request
        self._advance = advance
        self._drafts = Drafts(past, request)
        self._fields = Fields(past, self._drafts, request)
        self._fewest = 0  # No split needs fewer completes than asking everything does, whatever one field shows.
        named = [unit for name in request.core or () for unit in self._units_named(name)]
        self._needed_core = [unit for unit in sorted({*named, *self._cut_by()}) if past.study.rotating[unit]]

    def _units_named(self, name: str) -> set[int]:
        """Find the units of a module, or the unit of a question."""
        study = self._past.study
        units = {
            unit for n, unit in study.unit_of.items() if name in (study.questions[n].id, study.questions[n].module)
        }
        return units or {study.unit_number(name, "core")}

    def _cut_by(self) -> list[int]:
        """List the units whose answers say who is in a subgroup, and so must be asked of everyone."""
        study = self._past.study
        splits = (study.split(text) for wanted in self._request.margins for text in wanted.where)
        variables = (study.variables[split[0]] for split in splits if split)
        return [study.unit_of[number] for variable in variables for number in variable.questions]

    def pilot(self, asker: Asker) -> Pilot:
        return Pilot(self._past, self._fields, asker, self._request.seed)

    def plan(self, predicted: Predicted | None = None) -> PricedPlan:
        everything = self._everything()
        self._fewest = everything.priced.completes
        plain = [self._plain(seconds, everything) for seconds in self._lengths()]
        splits = [self._adaptive(design.seconds, self._needed_core, _guess(design, everything)) for design in plain]
        splits = self._with_contenders_repeated(splits)
        best = min((design for design in splits if design.is_repeated), key=_cost, default=None)
        chosen_core = Core(units=[], explains=0, is_used=False, cost_with=None, cost_without=None)
        if best:
            place = splits.index(best)
            chosen_core, best = self._with_a_core(best)
            splits[place] = best
        pays = best is not None and best.priced.cost < (1 - NOISE) * everything.priced.cost
        cheapest = best if best and pays else everything
        chosen_core.is_used &= pays
        plan = PricedPlan(
            people=len(self._past.crowd),
            is_weighted=self._past.crowd.weight is not None,
            splitting_pays=pays,
            cheapest=cheapest.priced,
            everything=everything.priced,
            plain_split=min(plain, key=_cost).priced if plain else None,
            lengths=[
                PricedLength(fieldwise=a.priced, plain_split=b.priced) for a, b in zip(splits, plain, strict=True)
            ],
            promises=self._promises(cheapest),
            core=chosen_core,
            llm=self._judged(predicted, best, splits, everything) if predicted and best else None,
            notes=words.assumptions(self._past, self._request, self._drafts, self._fields, everything.priced),
            draft=self._drafts.draft(cheapest.seconds, cheapest.core, cheapest.priced.completes, cheapest.priced.price),
        )
        plan.summary = words.findings(plan, self._request)
        return plan

    def _design(self, seconds: float | None, units: list[int], trial: Trial) -> _Design:
        completes = max(trial.completes(self._request.margins), self._fewest)
        price = self._request.price_at(trial.minutes)
        cost = round(completes * price, 2)
        priced = Priced(minutes=round(trial.minutes, 2), completes=completes, price=price, cost=cost)
        return _Design(seconds, units, trial, priced)

    def _everything(self) -> _Design:
        guess = self._fields.plain(None, (), USUAL_PEOPLE).completes(self._request.margins)
        trial = self._fields.plain(None, (), guess)
        for repeat in range(1, REPEATS):
            trial = trial.with_another(self._fields.plain(None, (), guess, repeat))
        self._advance()
        return self._design(None, [], trial)

    def _lengths(self) -> list[float]:
        """Choose the lengths to try, in seconds. Cost often has its low point where the price list has a corner."""
        eligible = self._past.eligible
        is_fixed = ~self._past.study.rotating
        is_fixed[self._needed_core] = True
        if (~is_fixed).sum() < 2:
            return []
        fixed = 60 * self._drafts.minutes(eligible & is_fixed)
        rotating = 60 * self._drafts.minutes(eligible) - fixed
        priced = [(60 * price.minutes - fixed) / rotating for price in self._request.prices]
        shares: list[float] = []
        for share in (*(share for share in priced if 0.1 <= share <= 0.9), *SHARES):
            if all(abs(np.log(share / other)) > 0.15 for other in shares):
                shares.append(share)
        return [fixed + share * rotating for share in sorted(shares[:MOST_LENGTHS])]

    def _plain(self, seconds: float, everything: _Design) -> _Design:
        ordinary = everything.trial.without_modelling().completes(self._request.margins)
        guess = round(ordinary * 60 * everything.trial.minutes / seconds)
        return self._design(seconds, self._needed_core, self._fields.plain(seconds, self._needed_core, guess))

    def _adaptive(self, seconds: float | None, units: list[int], guess: int) -> _Design:
        assert seconds
        design = self._design(seconds, units, self._fields.adaptive(seconds, units, guess))
        self._advance()
        return design

    def _with_contenders_repeated(self, designs: list[_Design]) -> list[_Design]:
        """Field the cheapest design again, since it may only have been lucky, until it stays the cheapest."""
        designs = list(designs)
        for _ in range(CONTENDERS):
            once = min((design for design in designs if not design.is_repeated), key=_cost, default=None)
            if once is None or _cost(once) > (1 + LUCK) * min(map(_cost, designs)):
                break
            designs[designs.index(once)] = self._repeated(once)
        return designs

    def _repeated(self, design: _Design) -> _Design:
        """Field a design several times, with other people, and at the size that it now seems to need."""
        assert design.seconds
        trial = None
        for repeat in reversed(range(REPEATS)):  # The last has the people whom a pilot predicts.
            another = self._fields.adaptive(design.seconds, design.core, design.priced.completes, repeat)
            trial = trial.with_another(another) if trial else another
            self._advance()
        assert trial
        return self._design(design.seconds, design.core, trial)

    def _with_a_core(self, design: _Design) -> tuple[Core, _Design]:
        """Propose a core, and take it unless it makes the design dearer."""
        past = self._past
        seconds = self._drafts.unit_seconds
        covariances = core.Covariances(self._drafts.everything, self._drafts.values, past.crowd.attributes.values())
        for unit in (*past.study.core, *design.core):
            covariances.add(unit)
        is_for_all = past.study.rotating & (past.eligible.mean(axis=0) >= NEARLY_ALL)
        candidates = [unit for unit in np.flatnonzero(is_for_all).tolist() if not past.study.units[unit].ask_if]
        if self._request.core is None and design.seconds:
            room = seconds[covariances.units].sum() + CORE_SHARE * (design.seconds - seconds[covariances.units].sum())
            core.choose(covariances, candidates, seconds, room)
        units = [unit for unit in covariances.units if past.study.rotating[unit]]
        names = [past.study.units[unit].id for unit in units]
        explains = round(covariances.explained, 4)
        cost = design.priced.cost
        if units == design.core:
            return Core(units=names, explains=explains, is_used=bool(units), cost_with=cost, cost_without=None), design
        cored = self._repeated(_Design(design.seconds, units, design.trial, design.priced))
        is_used = cored.priced.cost <= (1 + NOISE) * cost
        proposed = Core(units=names, explains=explains, is_used=is_used, cost_with=cored.priced.cost, cost_without=cost)
        return proposed, cored if is_used else design

    def _promises(self, design: _Design) -> list[Promise]:
        completes = design.priced.completes
        margins = design.trial.margins(completes)
        modelled, times = self._fields.with_modelling(design.trial)
        modelled_margins = (design.trial if self._request.modelled else modelled).margins(completes, modelled=True)
        is_modelled = [bool(group.beside) for group in self._fields.subgroups]
        question_of = self._drafts.everything.design.question
        return [
            Promise(
                where=wanted.where,
                wanted=wanted.margin,
                margin=round(float(margins[place]), 5),
                modelled_margin=round(float(modelled_margins[place]), 5) if is_modelled[place] else None,
                modelled_times=round(float(times[place]), 2) if is_modelled[place] else None,
                question_id=design.trial.hardest[place],
                questions=len(set(question_of[self._fields.held[place]])),
            )
            for place, wanted in enumerate(self._request.margins)
        ]

    def _judged(self, predicted: Predicted, best: _Design, splits: list[_Design], everything: _Design) -> LlmVerdict:
        if not pilots.predictable(self._past):
            raise Invalid("no rotating question is a scale, a yes/no question or a number, so none can be judged")
        frame = best.trial.frame
        rows = self._fields.arrivals(len(frame.counted) - 1)
        shares, pairs = pilots.explained(self._past, self._drafts, predicted.values, frame, rows)
        priced = sorted((design.priced for design in splits), key=lambda split: split != best.priced)
        return pilots.verdict(self._past, shares, pairs, predicted.price, priced, everything.priced)


def _cost(design: _Design) -> float:
    return design.priced.cost


def _guess(plain: _Design, everything: _Design) -> int:
    return max(round(USUAL_GAIN * plain.priced.completes), everything.priced.completes)
