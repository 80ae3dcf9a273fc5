import pytest

from fieldwise.imports import applying
from tests.support.qualtrics import export
from tests.support.servers import eventually
from tests.support.studies import estimate_of, numeric, refused, scale, send, settled


def test_an_export_recovers_lost_posts_and_can_be_repeated(service):
    study = service.create(scale("Q1"), budget=10)
    for n in range(10):
        study.next_assignment(f"R_{n}")
    for n in range(7):
        study.respond(f"R_{n}", {"Q1": 3})
    file = export([("Q1", "QID1")], [[0, f"R_{n}", 3] for n in range(10)], "\t").encode("utf-16")
    assert (send(study, file, dry_run=True)["counts"], estimate_of(study, "Q1")["n"]) == (
        {"duplicate": 7, "recorded": 3},
        7,
    )
    assert [send(study, file)["counts"] for _ in range(2)] == [{"duplicate": 7, "recorded": 3}, {"duplicate": 10}]
    assert (estimate_of(study, "Q1")["n"], study.status()["spent"], study.status()["reserved"]) == (10, 10, 0)


def test_previews_are_left_out_and_reported(service):
    study = service.create(scale("Q1"), budget=0)
    rows = [
        [0, "R_1", 1],
        [1, "R_2", "nonsense"],
        ["IP Address", "R_3", 2],
        ["Survey Preview", "R_4", 5],
        [0, "R_5", 3],
    ]
    assert [each["row"] for each in send(study, export([("Q1", "QID1")], rows))["left_out"]] == [5, 7]
    assert (estimate_of(study, "Q1")["n"], estimate_of(study, "Q1")["estimate"], study.status()["spent"]) == (3, 2, 3)


@pytest.mark.parametrize("question", [scale("Q1", 15), numeric("Q1")])
@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_a_multi_select_cell_is_never_a_number_and_nothing_is_half_imported(local, question, delimiter):
    study = local.create(question)
    assert "wave.csv, row 5, column 'Q1'" in refused(
        422, send, study, export([("Q1", "QID1")], [[0, "R_1", 2], [0, "R_2", "1,3"]], delimiter)
    )
    assert study.status()["counted"] == 0


def test_the_import_id_decides_which_row_a_column_is(local):
    study = local.create(scale("Q13_2", import_id="QID20_2"), scale("Q13_7", import_id="QID20_7"))
    send(study, export([("Q13_1", "QID20_2"), ("Q13_2", "QID20_7"), ("Q13_DO_7", "QID20_DO")], [[0, "R_1", 1, 5, 2]]))
    assert [row["estimate"] for row in study.estimates()] == [1, 5]


def test_labels_that_look_like_values_are_settled_by_the_rest_of_the_export(local):
    shifted = {"id": "Q1", "options": [{"value": value, "label": str(value - 1)} for value in range(1, 6)]}
    for other, mean in (("Level 1", 3), ("1", 2)):
        study = local.create(shifted, scale("Q2"))
        send(study, export([("Q1", "QID1"), ("Q2", "QID2")], [[0, "R_1", 2, other]]))
        assert estimate_of(study, "Q1")["estimate"] == mean
    assert "answer_format" in refused(422, send, study, "id,Q1\nr,2")
    assert send(study, "id,Q1\nr,2", answer_format="label")["counts"] == {"recorded": 1}


def test_the_wrong_id_column_cannot_count_people_twice(local):
    study = local.create(scale("Q1"))
    study.next_assignment("5f8a9c0d1e2f")
    file = export([("Q1", "QID1"), ("PROLIFIC_PID", "PROLIFIC_PID")], [[0, "R_1", 2, "5f8a9c0d1e2f"]])
    assert "'PROLIFIC_PID'" in refused(422, send, study, file)
    send(study, file, id_column="PROLIFIC_PID")
    assert (study.status()["counted"], study.status()["reserved"]) == (1, 0)


def test_a_blank_in_a_finished_survey_does_not_put_someone_in_that_pool(local, model):
    study = local.create(model=local.add_model(model), attributes=["guess"], budget=0, adaptive_pool=False)
    send(study, "ID;Guess;A;B\n" + "".join(f"{n};{n % 5};{1 + n % 5};{'2' if n % 5 else ''}\n" for n in range(20)))
    settled(study)
    assert [(row["n"], row["n_paired"], row["n_pool"]) for row in study.estimates()] == [(20, 20, 0), (16, 16, 0)]


def test_pools_and_predictions_from_tables(service):
    study = service.create(model="supplied", attributes=["age"])
    pool = "id;Age;exclude;weight;history.Do you cycle?;email\np1;34,5;a;1,5;Daily;x@example.org\np2;;;;;\n"
    assert (send(study, pool, "/pool")["ignored_columns"], send(study, pool, "/pool")["counts"]) == (
        ["email"],
        {"known": 2},
    )
    with service.store.write(study.id) as tx:
        person = tx.find("p1").person
    assert (person.attributes, person.ineligible, person.weight) == ({"age": "34.5"}, [0], 1.5)
    assert person.history == [{"question": "Do you cycle?", "answer": "Daily"}]
    assert send(study, "person_id;a;b\np1;;2,5\np2;1;2", "/predictions")["counts"] == {"added": 3}
    assert send(study, "person_id,question_id,value\np1,b,2.5\np2,b,3", "/predictions")["counts"] == {
        "unchanged": 1,
        "replaced": 1,
    }
    assert "attribute 'age'" in refused(422, send, study, "id,years\np3,4", "/pool")
    assert "row 3" in refused(422, send, study, "id,age\np3,4\np3,5", "/pool")


def test_an_accepted_import_is_finished_after_a_crash(service, monkeypatch):
    study = service.create()
    with monkeypatch.context() as patch:
        patch.setattr(applying, "_finish", lambda *_: None)  # as if the process died here
        patch.setattr(applying, "HOLD_SECONDS", 0)  # and in the middle of a chunk
        study.post("/pool", people=[{"id": n} for n in range(2500)])
        assert (study.status()["uploaded"], study.status()["imports_under_way"]) == (1, 1)
    monkeypatch.setattr(applying, "STALLED_SECONDS", 0)
    eventually(lambda: study.status()["uploaded"] == 2500)
