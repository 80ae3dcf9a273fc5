"""A process keeps nothing of a study that has ended and is not being read."""

import gc
import weakref

import pytest

from fieldwise.records.frame_cache import FrameCache
from fieldwise.records.store import Store
from tests.support.studies import ask


@pytest.mark.parametrize("end", [lambda study: study.post("/close"), lambda study: study.delete("")])
def test_ending_a_study_frees_its_frame(local, end):
    study = local.create()
    ask(study, "p", 1)
    study.estimates()
    frames = weakref.ref(local.store.features(study.id).get(FrameCache))
    end(study)
    gc.collect()
    assert frames() is None


def test_another_process_forgets_an_ended_study_once_it_is_not_read(local):
    other = Store(local.store.settings)
    closed, deleted, going_on = studies = [local.create() for _ in range(3)]
    kept = [weakref.ref(other.study(study.id)) for study in studies]
    closed.post("/close")
    deleted.delete("")
    other.forget_ended()
    assert all(study() for study in kept)
    other.forget_ended()
    gc.collect()
    assert [study() and study().id for study in kept] == [None, None, going_on.id]
    other.database.close()
