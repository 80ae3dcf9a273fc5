"""What the base classes do for a kind whose author has written only the required methods."""

import json

import pytest
from pydantic import ValidationError

from fieldwise.questionnaire.answers import BLANK, Given
from fieldwise.questionnaire.compound import Compound
from fieldwise.questionnaire.question import Question, Scalar
from fieldwise.studies import logic_checks
from tests.support.studies import refused

OPTIONS = [{"value": 1, "label": "Tea"}, {"value": 2.5, "label": "Coffee"}]


def kind_of(base, parse, **fields):
    """Make a question of a new kind, which can read answers and do nothing else."""
    kind = type("NewQuestion", (base,), {"__module__": __name__, "parse": parse, "kind_name": "Rating"})
    kind.__abstractmethods__ = frozenset()
    return kind(kind="new", id="q", **fields)


def ratings(options=OPTIONS):
    return kind_of(Compound, lambda self, raw, reading: Given(self.amounts_in(raw, reading)), options=options)


def test_an_object_is_the_same_before_and_after_it_is_stored():
    question = ratings()
    given = question.read_answer({"Tea": 4, "Coffee": 2}, "label")
    assert given.value == {"1": 4, "2.5": 2}
    assert question.read_stored(json.loads(json.dumps(given.value))) == given


def test_an_objects_keys_need_not_be_options():
    question = kind_of(Question, lambda self, raw, reading: Given(raw))
    assert question.read_stored({"day": "2024-05-05"}) == Given({"day": "2024-05-05"})


def test_a_row_of_blank_cells_is_a_blank():
    question = ratings()
    assert question.read_answer(question.from_cells({1: "", 2.5: "NA"}), "value") == BLANK


def test_an_option_is_not_hidden_unless_the_kind_copes_with_that():
    with pytest.raises(ValidationError, match="none has an ask_if"):
        ratings([OPTIONS[0], OPTIONS[1] | {"ask_if": "{age} > 17"}])


def test_a_condition_that_could_never_hold_is_refused():
    with pytest.raises(ValueError, match="only whether it is empty"):
        ratings().check_constant(1)
    with pytest.raises(ValueError, match="stored as numbers"):
        kind_of(Scalar, lambda self, raw, reading: Given(raw)).check_constant("1:40")


def test_an_object_is_piped_with_its_options_labels():
    assert ratings().in_words({"2.5": 0, "1": 4}) == "Tea: 4, Coffee: 0"


def with_a_follow_up(ask_if):
    questions = [
        {"id": "cups", "min": 0, "max": 9},
        {"id": "spend", "kind": "allocate", "options": OPTIONS},
        {"id": "why", "kind": "text", "ask_if": ask_if},
    ]
    return {"id": "s", "budget": 10, "unit": "module", "questions": [fields | {"module": "m"} for fields in questions]}


@pytest.mark.parametrize("ask_if", ["{spend} > 5", "5 <= {spend}", "{spend} = {cups}", "{spend} contains 1"])
def test_a_constant_sum_is_compared_with_nothing(local, ask_if):
    assert "only whether it is empty" in refused(422, local.client.create_study, with_a_follow_up(ask_if))
    assert local.client.create_study(with_a_follow_up("{spend} notempty")).id == "s"


def test_such_a_condition_that_is_stored_already_blocks_no_other_change(local, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(logic_checks, "_check_comparable", lambda before, study: None)
        study = local.client.create_study(with_a_follow_up("{spend} > 5"))
    study.next_assignment("r1")
    study.adjust(title="Renamed")
    assert study.get("")["title"] == "Renamed"
