import subprocess
from pathlib import Path

import pytest
import sqlalchemy as sa

from fieldwise.db.tables import metadata
from tests.support.studies import ask, estimate_of, refused, scale, settled


@pytest.mark.parametrize("refund", [True, False])
def test_an_exclusion_is_as_if_never_posted_and_can_be_undone(service, model, refund):
    study = service.create(scale("a"), model=service.add_model(model))
    for value in (1, 2, 3):
        ask(study, value, value)
    without = settled(study) and estimate_of(study, "a")
    ask(study, "../odd id", 5)
    before = settled(study) and estimate_of(study, "a")
    for _ in range(2):
        assert study.exclude(["../odd id", "stranger"], "speeding", refund) == {"excluded": 1, "unknown": ["stranger"]}
        assert (estimate_of(study, "a"), study.status()["spent"]) == (without, 4 - refund)
    for _ in range(2):
        study.restore("../odd id")
        assert (estimate_of(study, "a"), study.status()["spent"]) == (before, 4)


def test_an_erased_person_leaves_only_their_cost_and_is_refused_afterwards(service, model):
    study = service.create(model=service.add_model(model), attributes=["job"], per_respondent=2)
    ask(study, "person-77", 5, {"job": "astronaut"}, history=[{"question": "Where?", "answer": "Baikonur"}])
    study.next_assignment("person-77")
    refused(422, study.respond, "person-77", {"a": "nonsense"})
    settled(study)
    study.exclude(["person-77"], "asked to leave")
    for _ in range(2):
        study.erase("person-77")

    refused(410, study.respond, "person-77", {"a": 5})
    refused(410, study.next_assignment, "person-77", {"job": "astronaut"})
    refused(422, study.next_assignment, "person-77", {"job": "astronaut"}, exclude=7)
    report = service.client.send(
        "POST", f"{study.path}/responses/import", content="respondent_id,a\nperson-77,5"
    ).json()
    assert report["left_out"] == [{"row": 2, "reason": "this person was erased from the study"}]
    assert [study.status()[name] for name in ("spent", "reserved", "predictions_done")] == [1, 0, 0]

    with service.store.database.read() as connection:
        stored = str([connection.execute(sa.select(table)).all() for table in metadata.sorted_tables]).encode()
    if service.store.database.sqlite:
        path = Path(service.store.database.reader.url.database)
        # From another process, since closing the file here would drop this one's locks on it.
        stored += subprocess.run(["cat", *path.parent.glob(f"{path.name}*")], capture_output=True).stdout
    assert [word for word in (b"person-77", b"astronaut", b"Baikonur") if word in stored] == []
