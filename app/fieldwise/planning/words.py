"""A plan in sentences, for the command and the page alike."""

import numpy as np

from fieldwise.errors import listed
from fieldwise.planning.drafts import Drafts
from fieldwise.planning.fields import Fields
from fieldwise.planning.past import PastWave
from fieldwise.planning.schemas import Core, LlmVerdict, PilotCost, PlanRequest, Priced, PricedPlan, Promise

FEW_PEOPLE = 100  # A subgroup with fewer than this in the last wave gives a rough promise.
_FIGURES = {
    "mean": "Margins are on each scale's or number's mean, as a share of its range, and on each percentage of other "
    "questions. To hold a scale's percentages to them, set report to top2 or shares.",
    "top2": "Margins are on each scale's top two boxes, each number's mean, and each percentage of other questions.",
    "shares": "Margins are on every percentage, and on each number's mean as a share of its range.",
}
_VERDICTS = {
    "pays": "An LLM would pay.",
    "does_not_pay": "An LLM would not pay.",
    "unclear": "It is too close to say whether an LLM would pay.",
}


def _design(design: Priced) -> str:
    return (
        f"{design.completes:,} completes of {design.minutes:.1f} minutes at {design.price:,.2f}, or {design.cost:,.0f}"
    )


def findings(plan: PricedPlan, request: PlanRequest) -> list[str]:
    everything = plan.everything
    if plan.splitting_pays:
        saved = everything.cost - plan.cheapest.cost
        lines = [
            f"The cheapest design is {_design(plan.cheapest)} in all.",
            f"That saves {saved:,.0f}, or {saved / everything.cost:.0%}, on asking everything: {_design(everything)}.",
        ]
    else:
        lines = [f"Splitting does not pay. Ask everyone everything: {_design(everything)} in all."]
        if best := min((length.fieldwise for length in plan.lengths), key=lambda design: design.cost, default=None):
            doubt = ", which saves too little to be sure of" if best.cost < everything.cost else ""
            lines.append(f"The cheapest shorter design is {_design(best)}{doubt}.")
        else:
            lines.append("Fewer than two units are free to rotate.")
    if plan.plain_split:
        lines.append(f"The cheapest plain split is {_design(plan.plain_split)}.")
    for wanted, promise in zip(request.margins, plan.promises, strict=True):
        lines.append(_promise(promise, wanted.who, request.modelled and promise.margin > promise.wanted))
    return lines + _core(plan.core, plan.splitting_pays) + ([_llm(plan.llm)] if plan.llm else [])


def _promise(promise: Promise, who: str, counts_on_modelling: bool) -> str:
    widest = f"margin of {promise.questions:,} questions should be about"
    wanted = f"where ±{100 * promise.wanted:g} was wanted"
    ordinary = f"±{100 * promise.margin:.1f} points"
    if promise.modelled_margin is None:
        return f"For {who}, the widest {widest} {ordinary}, {wanted}."
    modelled = f"±{100 * promise.modelled_margin:.1f} points"
    typical = f"a typical one would be worth {promise.modelled_times:.1f} times its base"
    if promise.modelled_margin >= promise.margin:
        return (
            f"For {who}, the widest {widest} {ordinary}, {wanted}. Modelled figures would not narrow it, so the plan "
            f"does not count on them, and {typical}."
        )
    if counts_on_modelling:
        return (
            f"For {who}, the widest modelled {widest} {modelled}, {wanted}. The plan counts on modelled figures, and "
            f"{typical}. The ordinary figures' margin would be {ordinary}."
        )
    return (
        f"For {who}, the widest {widest} {ordinary}, {wanted}. Modelled figures would make it {modelled}, and "
        f"{typical}. The plan does not count on that."
    )


def _core(core: Core, splitting_pays: bool) -> list[str]:
    if not core.units:
        return []
    line = f"The core is {', '.join(core.units)}. It explains {core.explains:.0%} of the other questions' variance."
    if core.cost_without is None:
        return [line]
    line = line.replace("The core is", "The best core is", 1)
    line += f" The split costs {core.cost_with:,.0f} with it and {core.cost_without:,.0f} without"
    if not splitting_pays:
        return [f"{line}."]
    return [f"{line}, {'and the draft has it' if core.is_used else 'so the draft goes without it'}."]


def _llm(llm: LlmVerdict) -> str:
    return (
        f"{_VERDICTS[llm.verdict]} On {llm.predictions:,} predictions, it explains {llm.explains:.1%} "
        f"(±{200 * llm.explains_se:.1f} points) of what borrowing leaves. That would save about {llm.saves:,.0f} on "
        f"completes, and cost {llm.costs:,.0f} in predictions, making the split {llm.total:,.0f} in all."
    )


def pilot(cost: PilotCost) -> str:
    if cost.money is None:
        return f"A pilot makes {cost.calls:,} calls to {cost.model}, which has no prices set, and so is taken as free."
    return (
        f"A pilot makes {cost.calls:,} calls to {cost.model}, costing about {cost.money:,.{2 + 2 * (cost.money < 1)}f}."
    )


def assumptions(past: PastWave, request: PlanRequest, drafts: Drafts, fields: Fields, everything: Priced) -> list[str]:
    study = drafts.everything
    definition = past.study.definition
    notes = [_FIGURES[study.definition.report]]
    if past.crowd.weight is None:
        notes.append("The last wave has no survey weights. If the next is weighted, its margins will be wider.")
    else:
        weight = past.crowd.weight
        effect = len(weight) * (weight @ weight) / weight.sum() ** 2
        notes.append(
            f"Margins are after weighting, with weights like the last wave's: a design effect of {effect:.2f}."
        )
    if not request.minutes:
        notes.append(
            f"From its words, the whole interview is taken to last {everything.minutes:.1f} minutes. Every price "
            "rests on that, so give its real length in minutes if you know it."
        )
    if everything.minutes > request.prices[-1].minutes + 0.5:
        notes.append(f"Prices beyond {request.prices[-1].minutes:g} minutes are carried on from your last two.")
    if everything.minutes <= request.prices[0].minutes:
        notes.append("The whole interview is no longer than your shortest price, so no shorter one is cheaper.")
    share = past.eligible.mean(axis=0)
    if partial := [unit.id for unit, part in zip(past.study.units, share, strict=True) if part < 1 and not unit.ask_if]:
        notes.append(
            f"Only some people had {listed(partial)}, and the plan takes that to stay so. The draft does not know who: "
            "give those questions their conditions before you launch it."
        )
    estimated = study.design.importance > 0
    for wanted, held in zip(request.margins, fields.held, strict=True):
        if loose := [study.questions[number].id for number in np.unique(study.design.question[estimated & ~held])]:
            notes.append(
                f"For {wanted.who}, these are not held to the margin, since under a quarter answered them or they are "
                f"long lists: {listed(loose)}."
            )
        if (members := past.subgroups[tuple(wanted.where)].members.sum()) < FEW_PEOPLE:
            notes.append(f"The last wave has only {members} people for {wanted.who}, so that promise is rough.")
    if request.modelled:
        notes.append(
            "Modelled margins hold on average over the cells, and less often for a cell that truly stands out. Letters "
            "come from the ordinary figures, and the plain split is priced without modelling."
        )
    if definition.attributes:
        notes.append(f"The sample is taken to come with {listed(definition.attributes)}, at no cost in time.")
    if definition.quotas:
        notes.append("The draft's quotas have their old sizes. Change them to suit its number of completes.")
    if any(
        limits.min_answers or limits.max_answers for limits in (definition, *definition.modules, *definition.questions)
    ):
        notes.append("The draft has no min_answers or max_answers, since the margins take their place.")
    return notes
