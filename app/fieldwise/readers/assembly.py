"""Put a survey with logic together. A question whose logic or piping is lost is left out, with all that rests on it."""

from fieldwise.errors import Invalid, quoted
from fieldwise.questionnaire.conditions import parse
from fieldwise.questionnaire.kinds import read_question
from fieldwise.readers import logic
from fieldwise.readers.logic import Logic, Lost
from fieldwise.readers.questionnaires import Fields, Questionnaire


class Assembly:
    """Add modules and their questions in order, and then the screeners."""

    def __init__(self, result: Questionnaire, ids: set[str]) -> None:
        """Start an empty questionnaire. `ids` are of all the questions, whether or not they turn out to be usable."""
        self._result = result
        self._ids = ids
        self._kept = set[str]()
        self._module = ""
        self._reason = ""
        self._missed: str | None = None  # This names a screen that was lost, while the questions may be about it.
        self._asked_since = False
        self._break_due = False

    def start_module(self, name: str, shown_if: Logic | Lost, shuffle_with: str | None = None) -> None:
        self._module = name
        self._reason = ""
        self._missed = None
        self._break_due = False
        try:
            fields = {"ask_if": self._text(shown_if), "shuffle_with": shuffle_with}
        except Lost as lost:
            self._reason = f"its module, {quoted(name)}, is left out: {lost}"
            return
        self._result.modules.append({"id": name} | {field: value for field, value in fields.items() if value})

    def _text(self, shown_if: Logic | Lost) -> str | None:
        if isinstance(shown_if, Lost):
            raise shown_if
        if shown_if is False:
            raise Lost("its logic never shows it")
        text = logic.text_of(shown_if)
        try:
            self._require(set(parse(text).reads) if text else set())
        except ValueError as error:
            raise Lost(str(error)) from None
        return text

    def _require(self, names: set[str]) -> None:
        for name in sorted(names & self._ids - self._kept):
            raise Lost(f"it rests on {quoted(name)}, which is left out or comes later")

    def new_page(self) -> None:
        self._break_due = True
        self._missed = None if self._asked_since else self._missed

    def add(self, question: Fields, shown_if: Logic | Lost = True) -> None:
        name = str(question["id"])
        is_screen = question.get("kind") == "info"
        count = len(self._result.questions)
        self._asked_since |= not is_screen
        try:
            if self._reason:
                raise Lost(self._reason)
            if self._missed and not is_screen:
                raise Lost(f"it follows the screen {quoted(self._missed)}, which is left out")
            fields = question | {"ask_if": self._text(shown_if), "module": self._module}
            fields["new_page"] = self._break_due and any(
                q["module"] == self._module for q in self._result.questions[-1:]
            )
            self._require(_reads(fields))
        except Lost as lost:
            self._result.skip(name, str(lost))
        else:
            self._result.add(fields)
        if len(self._result.questions) > count:
            self._kept.add(name)
            self._break_due = False
        elif is_screen and shown_if is not False:
            self._missed = name
            self._asked_since = False

    def has(self, name: str) -> bool:
        return name in self._kept

    def add_screener(self, name: str, condition: Logic | Lost) -> None:
        try:
            if condition is not False and (text := self._text(condition)):
                self._result.screen_out_if.append(text)
                self._result.note(name, f"its end of survey is taken as a screener, so nobody is a complete if {text}")
        except Lost as lost:
            self._result.skip(name, f"it ends the survey for some people, and now nobody is stopped there: {lost}")

    def finish(self) -> None:
        result = self._result
        used = {question["module"] for question in self._result.questions}
        result.modules = [module for module in result.modules if module["id"] in used and len(module) > 1]
        for arm in (arm for experiment in result.experiments for arm in experiment["arms"] if "order" in arm):
            arm["order"] = [name for name in arm["order"] if name in used]


def _reads(fields: Fields) -> set[str]:
    try:
        return read_question({name: value for name, value in fields.items() if value is not None}).reads
    except Invalid:  # The fault is reported when the question is added.
        return set()
