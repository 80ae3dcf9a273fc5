"""Work out what a change makes of a question's coding, and refuse one that would give a code another's answers."""

from fieldwise.coding import answers
from fieldwise.coding.schemas import SetCoding
from fieldwise.errors import Conflict, Invalid, quoted, validated
from fieldwise.questionnaire.codeframes import LONGEST_DESCRIPTION, LONGEST_LABEL, Code, Codeframe, folded
from fieldwise.studies.codings import Coding
from fieldwise.studies.study import Study

ANY_OF = "Any of: "
IN_TWO_STEPS = "change values in a step of their own"


def revised(before: Coding | None, wanted: SetCoding, tick: int) -> Coding:
    """Apply a change. A first codeframe is marked as started at this tick."""
    codes = before.codeframe.codes if before and wanted.codes is None else wanted.codes
    if not codes:
        raise Invalid("give at least one", "codes")
    stands_for = _stands_for(before, codes, wanted)
    codeframe = validated(Codeframe, {"codes": codes, "nets": wanted.nets or {}})
    coding = (before or Coding(codeframe=codeframe, started=tick)).revised(codeframe, stands_for)
    if before and wanted.nets is None:
        codeframe.nets = _nets(before, coding)
    if "model" in wanted.model_fields_set:
        coding.model = wanted.model
    return coding


def naming_merged(before: Coding | None, wanted: SetCoding) -> SetCoding:
    """Have each code that takes in others name them, in whichever of its label and description is left as it was."""
    if not (before and wanted.codes and wanted.merged):
        return wanted
    earlier = {code.value: code for code in before.codeframe.codes}

    def named(code: Code) -> Code:
        old = earlier.get(code.value)
        if old is None:
            return code
        typed = {name: words for name, words in code if words != getattr(old, name)}
        return covering(before, old, wanted.merged.get(code.value, [])).model_copy(update=typed)

    return wanted.model_copy(update={"codes": list(map(named, wanted.codes))})


def covering(before: Coding, code: Code, taken_in: list[int], label: str | None = None) -> Code:
    """Word a code to name those that it takes in: in its description and, unless one is given, in its label."""
    parts = [code, *(other for other in before.codeframe.codes if other.value in taken_in and other != code)]
    if len(parts) == 1:
        return code.model_copy(update={"label": label or code.label})
    # A part may have been merged before, and then each of its own parts gets a share of the room.
    labels = [name for part in parts for name in part.label.split(" / ")]
    described = [words for part in parts for words in _described(part)]
    return Code(
        value=code.value,
        label=label or _joined(labels, " / ", LONGEST_LABEL),
        description=ANY_OF + _joined(described, "; ", LONGEST_DESCRIPTION - len(ANY_OF)),
    )


def _described(code: Code) -> list[str]:
    """Describe each part of a code. Semicolons divide the parts, so any within one become commas."""
    if code.description.startswith(ANY_OF):
        return code.description.removeprefix(ANY_OF).split("; ")
    words = f"{code.label} ({code.description})" if code.description else code.label
    return [words.replace("; ", ", ")]


def _joined(texts: list[str], between: str, longest: int) -> str:
    """Join texts. If that would be too long, each is cut to an equal share, so that none is left out."""
    if len(between.join(texts)) > longest:
        share = max(longest // len(texts) - len(between), 2)
        texts = [text if len(text) <= share else f"{text[: share - 1]}…" for text in texts]
    return between.join(texts)[:longest]


def _stands_for(before: Coding | None, codes: list[Code], wanted: SetCoding) -> dict[int, list[int]]:
    """List, for each code that is reworded or takes in others, the present codes whose checks it keeps."""
    value_of = {folded(code.label): code.value for code in codes}
    values = {code.value for code in codes}
    stands_for = {value: [value] for value in wanted.reworded}
    stands_for |= {value: [value, *others] for value, others in wanted.merged.items()}
    for value, sources in stands_for.items():
        field = "merged" if value in wanted.merged else "reworded"
        if before is None or value not in values or value not in before.codeframe.values:
            advice = "merge each code straight into the one that stays" if field == "merged" else IN_TWO_STEPS
            raise Invalid(f"{value} must be a code both before and after the change; {advice}", field)
        answers.require_codes(before, sources, field)
        for kept in values.intersection(sources) - {value}:
            raise Invalid(f"{kept} is merged into {value}, so leave it out of the codes", field)
        for earlier in before.codeframe.codes:
            now = value_of.get(folded(earlier.label))
            if now is not None and (now == value) != (earlier.value in sources):
                cause = f"{quoted(earlier.label)} moves from {earlier.value} to {now}, so the checks would be mixed up"
                raise Invalid(f"{cause}; {IN_TWO_STEPS}", field)
    taken_in = [other for others in wanted.merged.values() for other in set(others)]
    if len(taken_in) > len(set(taken_in)):
        raise Invalid("a code can be merged into only one other", "merged")
    return stands_for


def _nets(before: Coding, coding: Coding) -> dict[str, list[int]]:
    """Carry the nets over. A net follows a code that is merged or renumbered, and keeps one that has new words."""
    sources = coding.sources(before.edition)
    nets = {}
    for name, members in before.codeframe.nets.items():
        kept = [value for value, earlier in sources.items() if not earlier.isdisjoint(members)]
        if not all(sources[value].issubset(members) for value in kept):
            raise Conflict(f"only some of the merged codes are in the net {quoted(name)}; change it first", "nets")
        if kept:
            nets[name] = kept
    return nets


def require_same_filters(study: Study, question_id: str, before: Coding, coding: Coding | None) -> None:
    """Refuse a change after which a saved banner's filter would name another code, or none. None removes them all."""
    start = f"{question_id}:"
    for name, banner in study.definition.banners.items():
        for text in (text.removeprefix(start).strip() for text in banner.where if text.startswith(start)):
            if before.codeframe.named(text) and not (coding and _names_the_same(text, before, coding)):
                cause = f"the saved banner {quoted(name)} filters by {quoted(text)}, which would not be the same code"
                raise Conflict(f"{cause}; change or delete that banner first", "codes")


def _names_the_same(text: str, before: Coding, coding: Coding) -> bool:
    """Whether a filter still names its net, or its code. That may be described anew, but not merged or parted."""
    then = before.codeframe.named(text)
    now = coding.codeframe.named(text)
    if text in coding.codeframe.nets or not now:
        return bool(now)
    is_new = coding.meanings(now).isdisjoint(before.meanings(before.codeframe.values))
    return coding.meanings(now) == before.meanings(then) or (is_new and coding.counterparts(before).get(now[0]) in then)
