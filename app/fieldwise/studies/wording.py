"""Correct a question's words, so that respondents and the codebook always have the same ones."""

import html
from typing import Annotated, Any

from pydantic import Field

from fieldwise.errors import Invalid, quoted
from fieldwise.questionnaire.answers import without_html
from fieldwise.questionnaire.formatting import MARKUP, Html
from fieldwise.questionnaire.kinds import read_question
from fieldwise.questionnaire.options import MAX_OPTIONS, Option
from fieldwise.questionnaire.question import Question
from fieldwise.studies.commands import NOTHING, Command, DefinitionChange, revised
from fieldwise.studies.layout import Layout
from fieldwise.studies.words import Language
from fieldwise.values import Name, Text, as_text

Fields = dict[str, Any]
Aliases = Annotated[list[Annotated[Text, Field(min_length=1)]], Field(max_length=MAX_OPTIONS)]


def _spaced(text: str | None) -> str:
    """Normalise a text's spaces. A form does not give back line ends and spaces just as it got them."""
    return " ".join((text or "").split())


def _words_of(markup: str | None) -> str:
    return without_html(markup or "").replace(MARKUP + "}", "}")


def _stem(text: str, row: str | None) -> str:
    """Return a grid's heading, which is the text of each row without the row's own label."""
    return text.removesuffix(row or "").strip()


def require_distinct_labels(before: list[str], after: list[str]) -> None:
    """Refuse a change that gives two options one label.

    Options that shared a label already, as pictures can, may go on doing so.
    """
    old, new = ([_spaced(label).casefold() for label in labels] for labels in (before, after))
    for label, folded in zip(after, new, strict=True):
        if folded and new.count(folded) > max(old.count(folded), 1):
            raise Invalid(f"two options would be called {quoted(label)}; give each its own label", "labels")


def is_change(action: str, detail: Fields) -> bool:
    """Whether an entry of the audit log is of a change to what respondents read."""
    return action == "wording" and (detail["before"] != detail["after"] or "formatting" in detail)


def relabelled(option: Option, label: str) -> Fields:
    """Give an option a new label. A picture beside the old label stays."""
    old = html.escape(option.label, quote=False)
    keeps_markup = option.html and old and option.html.count(old) == _words_of(option.html).count(option.label) == 1
    markup = str(option.html).replace(old, html.escape(label, quote=False)) if keeps_markup else None
    return {"label": label, "html": markup}


class Reword(Command):
    """Correct a question's words. Its answers so far still count, and the audit log keeps both wordings."""

    question: Name
    text: Text
    html: Html | None = Field(None, description="Without it, the text is shown plain.")
    labels: dict[Name, Text] = Field(default_factory=dict, max_length=MAX_OPTIONS, description="By option value.")

    def fields_by_id(self, study: Layout) -> dict[str, Fields]:
        """Return the new `text`, `html` and `row` of the question, and of any others that have the same words."""
        question = study.questions[study.question_number(self.question, "question", estimated=False)]
        changed = self._own_fields(question)
        stem_before = _stem(question.text, question.row)
        stem = _stem(changed["text"], changed["row"])
        by_id = {question.id: changed}
        for other in study.questions:
            if other is question:
                continue
            if question.grid and other.grid == question.grid and other.module == question.module:
                fields = {"html": changed["html"]} if other.html == question.html else {}
                if question.row and stem != stem_before and _stem(other.text, other.row) == stem_before:
                    fields["text"] = f"{stem} {other.row or ''}".strip()
                by_id[other.id] = fields
            elif question.text and other.id in (option.specify for option in question.options):
                by_id[other.id] = {"text": other.text.replace(question.text, changed["text"], 1)}
        return by_id

    def _own_fields(self, question: Question) -> Fields:
        if question.text and not self.text:
            raise Invalid("give the question its wording", "text")
        text = question.text if _spaced(self.text) == _spaced(question.text) else self.text
        markup = question.html if _spaced(self.html) == _spaced(question.html) else self.html
        row = self._row(question, text)
        old_words = _words_of(question.html)
        new_words = _words_of(markup)
        old_stem = _spaced(_stem(question.text, question.row))
        stem = _spaced(_stem(text, row))
        if markup and new_words != old_words and stem == old_stem:
            text = self._following(question, text, row, old_words, new_words)
        elif markup and stem != old_stem:
            agreed = not question.html or old_words in (old_stem, _spaced(question.text))
            disagrees = agreed and new_words and new_words not in (stem, _spaced(text))
            if markup == question.html or disagrees:
                cause = "respondents see the formatted wording, so give it the same words, or remove it"
                raise Invalid(cause, "html")
        return {"text": text, "html": markup, "row": row}

    @staticmethod
    def _row(question: Question, text: str) -> str | None:
        stem = _stem(question.text, question.row)
        if not question.row or text.endswith(question.row):
            return question.row
        if text.startswith(stem) and (row := text.removeprefix(stem).strip()):
            return row
        raise Invalid("it is a grid's heading and then its row's label; correct one of the two at a time", "text")

    @staticmethod
    def _following(question: Question, text: str, row: str | None, old_words: str, new_words: str) -> str:
        """Work out the plain text, after only the formatted one has been corrected."""
        if old_words and old_words in _spaced(text):
            return _spaced(text).replace(old_words, new_words, 1)
        return f"{new_words} {row or ''}".strip() if new_words else text

    def _options(self, question: Question) -> list[Fields]:
        labels = dict(self.labels)
        options = []
        taken = {text: option.value for option in question.options for text in option.written("label")}
        for option in question.options:
            label = labels.pop(str(as_text(option.value)), option.label)
            fields = option.model_dump()
            if option.label and not label:
                cause = f"give {quoted(option.label)} a label; an option cannot be removed after launch"
                raise Invalid(cause, "labels")
            if _spaced(label) != _spaced(option.label):
                if taken.get(label, option.value) != option.value:
                    raise Invalid(
                        f"{quoted(label)} has stood for another option, so answers would be mixed up", "labels"
                    )
                # Files and pages that have the old label must still be read.
                fields |= relabelled(option, label) | {"aliases": [*(option.aliases or ()), option.shown]}
            options.append(fields)
        for value in labels:
            raise Invalid(f"{quoted(self.question)} has no option with the value {quoted(value)}", "labels")
        require_distinct_labels([option.label for option in question.options], [option["label"] for option in options])
        return options

    def applied_to(self, study: Layout) -> DefinitionChange:
        changes = self.fields_by_id(study)
        before = study.questions[study.question_numbers[self.question]]
        changes[before.id]["options"] = self._options(before)
        if changes[before.id]["row"] != before.row:
            changes[before.id]["row_aliases"] = [*(before.row_aliases or ()), before.row]
        questions = [
            read_question(question.model_dump() | changes[question.id]) if question.id in changes else question
            for question in study.questions
        ]
        changed = [(old, new) for old, new in zip(study.questions, questions, strict=True) if _differ(old, new)]
        if any(old.reads != new.reads for old, new in changed):
            raise Invalid("what a question pipes decides its pages, so the parts in braces must stay", "text")
        after = questions[study.question_numbers[before.id]]
        detail: Fields = {"question": self.question, "before": _in_words(before), "after": _in_words(after)}
        detail |= {"formatting": True} if before.html != after.html else {}
        if rows := [old.id for old, _ in changed if old.grid and old is not before]:
            detail["rows"] = rows
        return DefinitionChange(revised(study, questions=questions), "wording" if changed else NOTHING, detail)


def _differ(old: Question, new: Question) -> bool:
    return old is not new and old.model_dump() != new.model_dump()


def _in_words(question: Question) -> list[str]:
    return [question.text, *(option.shown for option in question.options)]


class AddAliases(Command):
    """The labels that a platform sends in another language. Respondents never see them."""

    question: Name
    language: Language
    options: dict[Name, Aliases] = Field(default_factory=dict, max_length=MAX_OPTIONS, description="By option value.")
    row: Aliases = Field(default_factory=list, description="For its row of a grid.")

    def applied_to(self, study: Layout) -> DefinitionChange:
        number = study.question_number(self.question, "question", estimated=False)
        question = study.questions[number]
        left = dict(self.options)
        fields = question.model_dump()
        taken = {text.casefold(): option.value for option in question.options for text in option.written("label")}
        for option, option_fields in zip(question.options, fields["options"], strict=True):
            added = left.pop(str(as_text(option.value)), [])
            for alias in added:
                if taken.setdefault(alias.casefold(), option.value) != option.value:
                    raise Invalid(f"{quoted(alias)} stands for another option", "options")
            option_fields["aliases"] = list(dict.fromkeys([*(option.aliases or ()), *added])) or None
        for value in left:
            raise Invalid(f"{quoted(self.question)} has no option with the value {quoted(value)}", "options")
        if all(option.specify or str(as_text(option.value)) in self.options for option in question.options):
            fields["alias_languages"] = list(dict.fromkeys([*(question.alias_languages or ()), self.language]))
        elif self.options:
            raise Invalid("give every option but “other” its label, even where that is the same", "options")
        if self.row and not question.grid:
            raise Invalid(f"{quoted(self.question)} is no row of a grid", "row")
        fields["row_aliases"] = list(dict.fromkeys([*(question.row_aliases or ()), *self.row])) or None
        questions = [read_question(fields) if other is question else other for other in study.questions]
        return DefinitionChange(revised(study, questions=questions), "aliases", self.model_dump())
