import pytest

from tests.support.studies import ask, at_once, estimate_of, numeric, refused, scale, settled, units

DONT_KNOW = {"value": -1, "label": "Don't know", "missing": True}


def test_the_same_answer_three_times_at_once_counts_once(service, model):
    study = service.create(scale("a"), model=service.add_model(model))
    study.next_assignment("r")
    assert sorted(at_once(lambda _: study.respond("r", {"a": 2}), range(3))) == ["duplicate", "duplicate", "recorded"]
    status = settled(study)
    assert (status["spent"], status["predictions_done"], len(model.calls), estimate_of(study, "a")["n"]) == (1, 1, 1, 1)


def test_a_late_answer_is_kept_and_charged(service):
    study = service.create(scale("a"), budget=1, lease_seconds=60)
    study.next_assignment("slow")
    service.clock.advance(60)
    assert ask(study, "quick", 1)["status"] == "assigned"
    assert study.post("/responses", respondent_id="slow", answers={"a": 3}) == {"status": "recorded", "late": True}
    assert (study.status()["spent"], units(study)["a"]["late"], estimate_of(study, "a")["estimate"]) == (2, 1, 2)


def test_skips_revisions_and_partial_modules(service):
    first = scale("a", module="m")
    first["options"].append(DONT_KNOW)
    study = service.create(first, numeric("b", module="m"), unit="module")
    study.next_assignment("r")
    steps = [
        ({"a": "don’t know"}, "recorded", None, None),
        ({"b": "12.5"}, "recorded", None, 12.5),
        ({"a": "<b>Level&nbsp;4</b>", "b": ""}, "revised", 4, 12.5),
        ({"a": 4.0, "b": None}, "duplicate", 4, 12.5),
        ({"a": -1, "b": 0}, "revised", None, 0),
    ]
    for answers, status, a, b in steps:
        assert study.respond("r", answers) == status
        assert [row["estimate"] for row in study.estimates()] == [a, b]
        assert study.status()["spent"] == 2


def test_naming_only_the_assignment_closes_it_as_a_skip(service):
    study = service.create(scale("a"))
    assert study.respond("r", {}, assignment_id=study.next_assignment("r")["assignment_id"]) == "recorded"
    assert (units(study)["a"]["skipped"], study.status()["spent"], study.next_assignment("r")["status"]) == (
        1,
        1,
        "finished",
    )


@pytest.mark.parametrize("answer", [0, 6, 2.5, "1,3", "nan", True, [1], {"value": 1}, "Level", "1\x00", "１"])
def test_an_invalid_answer_leaves_the_assignment_open(local, answer):
    study = local.create(scale("a", module="m"), scale("b", module="m"), unit="module")
    study.next_assignment("r")
    assert "answers.b" in refused(422, study.respond, "r", {"a": 1, "b": answer})
    assert (units(study)["m"]["open"], estimate_of(study, "a")["n"]) == (1, 0)


def test_answers_that_were_never_asked_for_are_refused(service):
    study = service.create()
    other = "a" if study.next_assignment("r")["unit"] == "b" else "b"
    assert "never assigned" in refused(409, study.respond, "r", {other: 1})
    assert "never assigned" in refused(409, study.respond, "stranger", {"a": 1})
    assert "assignment_id" in refused(409, study.respond, "r", {}, assignment_id="wrong")
    assert "no question 'zz'" in refused(422, study.respond, "r", {"zz": 1})


@pytest.mark.parametrize("respondent", ["", "  ", None, "a\x00b", "x" * 201, ["r"]])
def test_a_bad_respondent_id_is_refused_without_harming_its_batch(service, respondent):
    study = service.create()

    def call(n):
        return refused(422, study.next_assignment, respondent) if n % 2 else study.next_assignment(f"r{n}")["status"]

    results = at_once(call, range(16))
    assert set(results[::2]) == {"assigned"}
    assert all(detail.startswith("respondent_id") for detail in results[1::2])


def test_blanks_with_no_assignment_are_ignored(service):
    study = service.create(budget=1)
    unit = study.next_assignment("r")["unit"]
    assert study.respond("r", {"a": "", "b": ""} | {unit: "2"}) == "recorded"
    assert study.next_assignment("late")["status"] == "full"
    assert study.respond("late", {"a": "", "b": ""}, assignment_id="") == "ignored"
    assert (study.status()["spent"], study.status()["refused_calls"]) == (1, 0)


@pytest.mark.parametrize(("answer_format", "mean"), [("value", 1), ("label", 2), ("auto", None)])
def test_labels_that_are_other_values_are_never_guessed(local, answer_format, mean):
    options = [{"value": value, "label": str(value - 1)} for value in (1, 2, 3)]
    study = local.create({"id": "a", "options": options}, answer_format=answer_format)
    study.next_assignment("r")
    if mean is None:
        assert all("answer_format" in refused(422, study.respond, "r", {"a": answer}) for answer in ("0", "1", 1, 3))
    else:
        study.respond("r", {"a": "1"})
    assert estimate_of(study, "a")["estimate"] == mean
