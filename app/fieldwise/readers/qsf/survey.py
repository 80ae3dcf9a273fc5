"""What the parts of the QSF reader share: the survey's blocks as modules, its questions, and the names in use."""

import re
from dataclasses import dataclass, field

from fieldwise.errors import TooLarge
from fieldwise.readers import wording
from fieldwise.readers.logic import InArms, Logic, Lost
from fieldwise.readers.qsf.questions import Reader, Source, is_on, keyed, ordered, tag_of
from fieldwise.readers.questionnaires import Fields, Questionnaire
from fieldwise.studies.definitions import MAX_QUESTIONS

Cases = tuple[tuple[Logic, str | Lost], ...]  # These are a field's values, the latest first, each with when it was set.
Data = dict[str, Cases]  # This is the embedded data at one point of the flow.

_LOOP_OVER = re.compile(r"q://(\w+)/(?:ChoiceGroup/(\w+)|LoopAndMerge/MergeOnNumericResponse)")
_CARRIED = re.compile(r"q://(\w+)/ChoiceGroup/(\w+)(?:/(\w+))?")


@dataclass
class Occurrence:
    path: Logic | Lost
    data: Data
    shuffle_with: str | None


@dataclass
class QualtricsModule:
    """A block, or one turn of its loop."""

    name: str
    block: Fields
    prefix: str = ""  # In a loop, its questions' ids start with this.
    merged: dict[str, str] = field(default_factory=dict)  # These are the loop's fields.
    shown_if: Fields | None = None  # The condition is in Qualtrics' form.
    lost: str = ""
    sources: dict[str, Source] = field(default_factory=dict)
    # These are kept by question, once worked out.
    skips: dict[str, list[tuple[str, Logic]]] = field(default_factory=dict)
    occurrences: list[Occurrence] = field(default_factory=list)


class Survey:
    def __init__(self, payloads: dict[str, Fields], blocks: dict[str, Fields], brand: str | None) -> None:
        self.result = Questionnaire()
        self._payloads = payloads
        self.blocks = blocks
        self.host = f"https://{brand if re.fullmatch(r'[a-z0-9-]+', str(brand or '')) else 'www'}.qualtrics.com"
        self.modules: dict[str, list[QualtricsModule]] = {}  # These are kept by block.
        # These are kept by Qualtrics' id, with any prefix.
        self.sources: dict[str, tuple[QualtricsModule, Source]] = {}
        self.ids: set[str] = set()
        self.names: set[str] = set()  # These are the names of variables other than questions.
        self.screeners: list[tuple[str, Logic | Lost]] = []
        self.experiments: dict[str, Fields] = {}
        self.fields_read: set[str] = set()
        self.scripts = " ".join(str(script_payload.get("QuestionJS") or "") for script_payload in payloads.values())
        self._module_names: set[str] = set()

    def free_name(self, name: str, taken: set[str] | None = None) -> str:
        name = _as_name(name)
        number = 1
        taken = self.ids | self.names if taken is None else taken
        while (candidate := name if number == 1 else f"{name}_{number}") in taken:
            number += 1
        return candidate

    def experiment(self, name: str, arms: list[str], pick: int) -> list[InArms]:
        """Add an experiment, and return the condition of being in each of its arms."""
        name = self.free_name(name)
        ids = list[str]()
        for arm in arms:
            ids.append(self.free_name(arm, set(ids)))
        self.names.add(name)
        self.experiments[name] = {"id": name, "arms": [{"id": arm} for arm in ids]} | (
            {"pick": pick} if pick > 1 else {}
        )
        self.result.experiments.append(self.experiments[name])
        return [InArms.of(name, frozenset([arm]), tuple(ids), pick) for arm in ids]

    def open_block(self, block_id: str) -> list[QualtricsModule]:
        if block_id not in self.modules:
            self.modules[block_id] = self._turns(self.blocks[block_id])
            for module in self.modules[block_id]:
                module.name = self.free_name(module.name, self._module_names)
                self._module_names.add(module.name)
                for entry in module.block.get("BlockElements") or []:
                    if payload := self._payloads.get(entry.get("QuestionID")):
                        self._read(module, payload)
        return self.modules[block_id]

    def _turns(self, block: Fields) -> list[QualtricsModule]:
        name = wording.plain(str(block.get("Description") or ""))[:150] or block["ID"]
        options = keyed(block.get("Options"))
        if options.get("Looping") in (None, "None"):
            return [QualtricsModule(name, block)]
        looping = keyed(options.get("LoopingOptions"))
        turns = {key: {n: str(v) for n, v in keyed(turn).items()} for key, turn in keyed(looping.get("Static")).items()}
        tests: dict[str, Fields] = {}
        if options["Looping"] != "Static":
            over = _LOOP_OVER.match(str(looping.get("Locator")))
            try:
                if not over or over[1] not in self.sources:
                    raise Lost
                if over[2]:
                    carried = self._carried(over[1], over[2], None)
                    turns = {
                        key[1:]: turns.get(key[1:], {}) | {"1": choice["Display"]} for key, choice in carried.items()
                    }
                    tests = {key[1:]: choice["DisplayLogic"] for key, choice in carried.items()}
                else:
                    turns = {key: turn | {"1": key} for key, turn in turns.items()}
                    locator = f"q://{over[1]}/ChoiceTextEntryValue"
                    tests = {key: _test(locator, "GreaterThanOrEqual", key) for key in turns}
            except Lost:
                turns = {}
        if not turns:
            return [QualtricsModule(name, block, lost="it loops over something that is not a fixed list")]
        return [
            QualtricsModule(
                f"{name} ({wording.plain(merged.get('1', ''))[:40] or key})", block, f"{key}_", merged, tests.get(key)
            )
            for key, merged in turns.items()
        ]

    def _read(self, module: QualtricsModule, payload: Fields) -> None:
        key = module.prefix + payload["QuestionID"]
        if key in self.sources:
            return
        if len(self.ids) > 2 * MAX_QUESTIONS:
            raise TooLarge(f"a study has at most {MAX_QUESTIONS:,} questions; split the questionnaire", "file")
        source = Source(payload, module.prefix + tag_of(payload), ordered(payload, "Choices", "ChoiceOrder"))

        def unique(name: str) -> str:
            if (name := _as_name(name)) in self.ids | self.names:
                name = self.free_name(f"{name}_{payload['QuestionID']}")
                self.result.note(name, "its export tag is used twice, so its Qualtrics id was added")
            self.ids.add(name)
            return name

        try:
            if payload.get("DynamicAnswers"):
                raise Lost("its scale is carried forward from another question")
            if dynamic := payload.get("DynamicChoices"):
                if not (match := _CARRIED.match(str(dynamic.get("Locator")))):
                    raise Lost("its choices come from a library, or from somewhere else outside the survey")
                name = module.prefix + match[1] if module.prefix + match[1] in self.sources else match[1]
                source.choices = self._carried(name, match[2], match[3]) | source.choices
            picture = self.picture(payload.get("Graphics"), payload.get("GraphicsDescription"))
            text = str(payload.get("QuestionText") or "") if payload.get("Selector") != "WOTXB" else ""
            Reader(source, module.prefix, unique).read(payload, text + picture)
        except Lost as lost:
            source.lost = str(lost)
            source.parts = []
        module.sources[payload["QuestionID"]] = source
        self.sources[key] = (module, source)

    def picture(self, graphic: object, description: object = None) -> str:
        """Write the markup for a picture from the account's library."""
        if not re.fullmatch(r"IM_\w+", str(graphic)):
            return ""
        words = re.sub(r'[<>"&]', " ", str(description or ""))
        return f'<img src="{self.host}/CP/Graphic.php?IM={graphic}"' + (f' alt="{words}">' if words else ">")

    def _carried(self, name: str, group: str, answer: str | None) -> dict[str, Fields]:
        """Copy another question's choices, each with the logic that shows it."""
        operators = {"Selected": "Selected", "Unselected": "NotSelected", "Displayed": "Displayed"}
        operators |= {"NotDisplayed": "NotDisplayed", "All": ""}
        which = group.removesuffix("ForAnswer").removesuffix("Choices")
        if name not in self.sources or self.sources[name][1].lost or which not in operators:
            raise Lost("its choices are carried forward in a way that cannot be followed")
        choices = {}
        for key, choice in self.sources[name][1].choices.items():
            locator = f"q://{name}/SelectableChoice/{key}" + (f"/{answer}" if answer else "")
            typed = f" ${{q://{name}/ChoiceTextEntryValue/{key}}}" if is_on(choice.get("TextEntry")) else ""
            choices[f"x{key}"] = {
                "Display": f"{choice.get('Display', '')}{typed}",
                "Image": choice.get("Image"),
                "DisplayLogic": _test(locator, operators[which]) if operators[which] else None,
            }
        return choices


def _test(locator: str, operator: str, value: str | None = None) -> Fields:
    return {"0": {"0": {"LogicType": "Question", "LeftOperand": locator, "Operator": operator, "RightOperand": value}}}


def _as_name(text: str) -> str:
    """Make a name from a text, without braces, which could not stand in a condition."""
    return " ".join(text.replace("{", "(").replace("}", ")").split())[:180] or "unnamed"
