"""Walk the survey flow, noting when each block is shown and what the embedded data holds there."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace

from fieldwise.readers import logic, wording
from fieldwise.readers.logic import InArms, Logic, Lost, both, either, negated
from fieldwise.readers.qsf.questions import keyed
from fieldwise.readers.qsf.scope import PIPE, Scope
from fieldwise.readers.qsf.survey import Cases, Data, Occurrence, QualtricsModule, Survey
from fieldwise.readers.questionnaires import Fields
from fieldwise.values import as_number, as_text

BLOCKS = ("Block", "Standard", "Default")
LONGEST_ARM = 80

Path = Logic | Lost


class Flow:
    def __init__(self, survey: Survey, steps: list[Fields]) -> None:
        self._survey = survey
        self._data = Data()
        self._visits: list[tuple[QualtricsModule, Path]] = []
        self._left: Logic = False  # This says who has finished early.
        self._drawn: dict[str, list[tuple[Path, list[InArms]]]] = {}  # These are kept by what a randomiser holds.
        self._setters: dict[str, set[str]] = {}
        self._declared: list[str] = []
        self._find_setters(steps, "")
        self._walk(steps, True, None)

    def _find_setters(self, steps: list[Fields], within: str) -> None:
        for step in steps:
            for name, _ in _settings(step):
                self._setters.setdefault(name, set()).add(within)
            self._find_setters(
                step.get("Flow") or [], _content(step) if "Randomizer" in step.get("Type", "") else within
            )

    def _walk(self, steps: list[Fields], path: Path, shuffle: str | None) -> None:
        """Follow some steps of the flow. `shuffle` is the shuffle_with of whatever moves with these steps."""
        for place, step in enumerate(steps):
            kind = step.get("Type") or ("Block" if "ID" in step else "Group")
            name = str(step.get("FlowID") or "the flow")
            result = self._survey.result
            if kind in BLOCKS:
                self._block(step["ID"], path, shuffle)
            elif kind == "EmbeddedData":
                self._set(step, path)
            elif kind == "Branch":
                self._walk(step.get("Flow") or [], self._within(path, step.get("BranchLogic"), name), shuffle)
            elif "Randomizer" in kind:
                self._randomise(step, path, shuffle)
            elif kind == "EndSurvey":
                self._end(step, steps[:place], path)
                return
            elif kind == "WebService":
                result.skip(name, "it calls a web service")
                for mapping in keyed(step.get("ResponseMap")).values():
                    field = str(mapping.get("value"))
                    self._assign(field, path, ((True, Lost(f"it reads the field {field}, which a web service sets")),))
            else:
                if kind != "Group":
                    result.skip(name, f"it is a step of the flow that has no match here ({kind})")
                self._walk(step.get("Flow") or [], path, shuffle)

    def _within(self, path: Path, expression: Fields | None, name: str, module: QualtricsModule | None = None) -> Path:
        try:
            if isinstance(path, Lost):
                return path
            return both(path, Scope(self._survey, self._data, path, module, name=name).condition(expression))
        except Lost as lost:
            return lost

    def _block(self, block_id: str, path: Path, shuffle: str | None) -> None:
        survey = self._survey
        if block_id not in survey.blocks or survey.blocks[block_id].get("Type") == "Trash":
            return
        turns = survey.open_block(block_id)
        looping = keyed(keyed(turns[0].block.get("Options")).get("LoopingOptions")) if turns[0].prefix else {}
        arms: list[Logic] = [True] * len(turns)
        count = int(as_number(str(looping.get("TotalRandSubset"))) or 0)
        if looping.get("Randomization") == "Subset" and 0 < count < len(turns):
            arms = list(survey.experiment(f"{turns[0].name} loops", [turn.name for turn in turns], count))
        if looping.get("Randomization") in ("All", "Subset"):
            shuffle = _nested(shuffle, block_id)
        for module, arm in zip(turns, arms, strict=True):
            reached = (
                Lost(module.lost)
                if module.lost
                else self._within(_and(path, both(arm, negated(self._left))), module.shown_if, module.name)
            )
            module.occurrences.append(Occurrence(reached, dict(self._data), shuffle))
            self._visits.append((module, reached))
            self._screen_by_skips(module, reached)

    def _screen_by_skips(self, module: QualtricsModule, path: Path) -> None:
        for entry in module.block.get("BlockElements") or []:
            if "ENDOFSURVEY" in str(entry.get("SkipLogic")) and (source := module.sources.get(entry["QuestionID"])):
                try:
                    skips = Scope(self._survey, self._data, module=module, name=source.name).skips(entry)
                    when = _and(
                        path, either(*(condition for destination, condition in skips if destination == "ENDOFSURVEY"))
                    )
                except Lost as lost:
                    when = lost
                self._survey.screeners.append((source.name, when))

    def _set(self, step: Fields, path: Path) -> None:
        self._declared += [str(embedded.get("Field")) for embedded in keyed(step.get("EmbeddedData")).values()]
        for name, value in _settings(step):
            scope = Scope(self._survey, self._data, True if isinstance(path, Lost) else path)
            try:
                whole = PIPE.fullmatch(value.strip())
                cases: Cases = (
                    ((True, scope.piped(value, may_fill=False)),) if not whole else (*scope.cases(whole[1]), (True, ""))
                )
            except Lost as lost:
                cases = ((True, Lost(f"it reads the field {name}, and of that: {lost}")),)
            self._assign(name, path, cases)

    def _assign(self, name: str, path: Path, cases: Cases) -> None:
        if isinstance(path, Lost):
            cases = ((True, Lost(f"it reads the field {name}, which is set in a branch of which: {path}")),)
            path = True
        self._data[name] = (*((both(path, when), value) for when, value in cases), *self._data.get(name, ()))

    def _randomise(self, step: Fields, path: Path, shuffle: str | None) -> None:
        children = step.get("Flow") or []
        name = str(step.get("FlowID") or "randomiser")
        pick = min(int(as_number(str(step.get("SubSet"))) or len(children)), len(children))
        fields = [{name for descendant in _steps([child]) for name, _ in _settings(descendant)} for child in children]
        has_blocks = any(descendant.get("Type") in BLOCKS for descendant in _steps(children))
        if children and not has_blocks and set.intersection(*fields):  # Only the last that is set is ever seen.
            pick = 1
        arms: list[Logic] = list(self._arms(step, path, pick)) if pick < len(children) else [True] * len(children)
        if pick < len(children) and any(child.get("Type") == "Branch" for child in children):
            self._survey.result.note(name, "an arm is drawn whether or not its branch applies, so some may see fewer")
        for place, (child, arm) in enumerate(zip(children, arms, strict=True)):
            moves = f"{_nested(shuffle, name)}/{place}" if pick > 1 else shuffle
            self._walk([child], _and(path, arm), moves)

    def _arms(self, step: Fields, path: Path, pick: int) -> list[InArms]:
        """Make a randomiser's arms.

        A copy of a randomiser, in a branch that nobody in the first can reach, is the same experiment.
        """
        content = _content(step)
        children = step["Flow"]
        for earlier, arms in self._drawn.get(content, []):
            if not isinstance(earlier, Lost) and _and(path, earlier) is False:
                return arms
        values = [
            dict(pair for descendant in _steps([child], "Group") for pair in _settings(descendant))
            for child in children
        ]
        for name in values[0] if pick == 1 else ():
            ids = [wording.plain(value.get(name, "")) for value in values]
            are_short = all(0 < len(arm_id) <= LONGEST_ARM and "{" not in arm_id for arm_id in ids)
            if are_short and len(set(ids)) == len(ids) and self._setters[name] == {content}:
                break
        else:
            name = str(step.get("FlowID") or "experiment")
            ids = [self._described(branch, n) for n, branch in enumerate(children, 1)]
        arms = self._survey.experiment(name, ids, pick)
        self._drawn.setdefault(content, []).append((path, arms))
        return arms

    def _described(self, step: Fields, place: int) -> str:
        described = self._survey.blocks.get(step.get("ID", ""), step).get("Description")
        return wording.plain(str(described or ""))[:LONGEST_ARM] or str(place)

    def _end(self, step: Fields, before: list[Fields], path: Path) -> None:
        """Read an end of the survey.

        After questions of its own, a branch's end is an early finish. Otherwise it screens people out.
        """
        survey = self._survey
        name = str(step.get("FlowID") or "the end")
        options = keyed(step.get("Options"))
        blocks = [earlier["ID"] for earlier in _steps(before) if earlier.get("ID") in survey.modules]
        parts = (p for block in blocks for m in survey.modules[block] for s in m.sources.values() for p in s.parts)
        is_flagged = options.get("ResponseFlag") in ("Screened", "QuotaMet", "ScreenedOut", "OverQuota")
        is_finish = path is True or (any(part.fields.get("kind") != "info" for part in parts) and not is_flagged)
        if not is_finish or isinstance(path, Lost):
            survey.screeners.append((name, _and(path, negated(self._left))))
            for module in (
                module for block in blocks for module in survey.modules[block] if len(module.occurrences) == 1
            ):
                module.occurrences[0] = replace(
                    module.occurrences[0],
                    path=Lost("it is shown only to people who are screened out; put its text in link.words"),
                )
        else:
            self._left = either(self._left, path)
        if options.get("SurveyTermination") == "Redirect" and options.get("EOSRedirectURL"):
            setting = "link.complete_url" if is_finish else "link.screen_out_url"
            survey.result.note(name, f"it redirects to {options['EOSRedirectURL']}; to do the same, set {setting}")

    def modules(self) -> list[QualtricsModule]:
        """List the modules in an order that every path keeps. Where arms differ in it, each has its own order."""
        by_name = {module.name: module for module, _ in self._visits}
        visits = [(module.name, path) for module, path in self._visits if not isinstance(path, Lost)]
        before: dict[str, set[str]] = {name: set() for name in by_name}
        repeated = {name for name in by_name if len(by_name[name].occurrences) > 1}
        for place, (name, path) in enumerate(visits):
            for other, other_path in visits[:place] if repeated else ():
                if other != name and _is_on_the_way(other_path, path):
                    before[name].add(other)
                elif other == name and _is_on_the_way(other_path, path):
                    self._survey.result.note(
                        name, "the flow shows this block twice to some people; here it is shown once"
                    )
        ordered: list[str] = []
        while left := [name for name in by_name if name not in ordered]:
            ordered.append(next((name for name in left if before[name].issubset(ordered)), left[0]))
        unexplained = {name for name in by_name if not before[name].issubset(ordered[: ordered.index(name)])}
        for experiment in self._survey.experiments.values() if unexplained else ():
            unexplained -= self._order_by_arm(experiment, visits, ordered)
        for name in sorted(unexplained):
            self._survey.result.note(name, "its place differs between branches; here it has the first for everyone")
        return [by_name[name] for name in ordered]

    def _order_by_arm(self, experiment: Fields, visits: list[tuple[str, Logic]], ordered: list[str]) -> set[str]:
        moved = set()
        for arm in experiment["arms"] if "pick" not in experiment else ():
            tests = [(name, part) for name, path in visits for part in logic.parts_of(path) if isinstance(part, InArms)]
            met = list(
                dict.fromkeys(
                    name for name, test in tests if test.experiment == experiment["id"] and arm["id"] in test.arms
                )
            )
            if met != sorted(met, key=ordered.index):
                arm["order"] = met
                moved |= set(met)
        return moved

    def finish(self) -> None:
        survey = self._survey
        unread = [name for name in dict.fromkeys(self._declared) if name not in survey.fields_read | survey.names]
        if unread:
            cause = "no question or branch reads these fields, so they are not stored; declare any as an attribute"
            survey.result.note("embedded data", f"{cause}: {', '.join(unread)}")


def _and(path: Path, condition: Logic) -> Path:
    return path if isinstance(path, Lost) else both(path, condition)


def _is_on_the_way(one: Logic, other: Logic) -> bool:
    """Whether the people on one of these paths are all on the other too."""
    return logic.given(one, other) is True or logic.given(other, one) is True


def _nested(shuffle: str | None, name: str) -> str:
    return f"{shuffle}/{name}" if shuffle else name


def _steps(steps: list[Fields], through: str | None = None) -> Iterator[Fields]:
    for step in steps:
        yield step
        if through in (None, step.get("Type")):
            yield from _steps(step.get("Flow") or [], through)


def _settings(step: Fields) -> list[tuple[str, str]]:
    """List the fields that a step sets. A field with no value is only declared, and keeps whatever the link gave it."""
    entries = keyed(step.get("EmbeddedData")).values() if step.get("Type") == "EmbeddedData" else []
    valued = (entry for entry in entries if entry.get("Type") != "Recipient" and entry.get("Value") not in (None, ""))
    return [(str(setting.get("Field")).strip(), str(as_text(setting["Value"]))) for setting in valued]


def _content(step: Fields) -> str:
    return re.sub(r'"FlowID": "[^"]*"', "", json.dumps([step.get("Flow"), str(step.get("SubSet"))], sort_keys=True))
