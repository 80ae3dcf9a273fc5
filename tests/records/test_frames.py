import gc
import weakref

from fieldwise.records import frame_cache
from tests.support.studies import ask, scale


def test_a_past_state_of_a_study_is_freed_at_once(local):
    """The service seldom collects cycles, and each state of a large study takes tens of megabytes."""
    study = local.create(scale("q0"), scale("q1"), scale("q2"), per_respondent=2, attributes=["region"])
    for n in range(30):
        ask(study, n, 1 + n % 5)
    gc.disable()
    try:
        study.estimates(by="q0")
        study.get("/tables", banner="q1")
        with frame_cache.reading(local.store, study.id) as frame:
            past = [weakref.ref(frame.derived), weakref.ref(frame.counted)]
        del frame
        ask(study, "one more", 1)
        study.estimates()
        assert [each() for each in past] == [None, None]
    finally:
        gc.enable()
