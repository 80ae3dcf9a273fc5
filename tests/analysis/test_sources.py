"""People who drew their questions, beside people from files."""

import numpy as np
import pytest
import sqlalchemy as sa
from alembic.script import ScriptDirectory

from fieldwise.db.migrate import alembic_config
from fieldwise.db.tables import people
from fieldwise.records import frame_cache
from tests.support import borrowing
from tests.support.interviews import interview
from tests.support.studies import ask, command, estimate_of, exported, refused, scale, send

pytestmark = pytest.mark.usefixtures("seeded_draws")

NAMES = [f"q{n}" for n in range(5)]


def table(size, cells, prefix="f"):
    """`cells` gives a person's answers, by question."""
    rows = [",".join([f"{prefix}{n}", *(str(cells(n).get(name, "")) for name in NAMES)]) for n in range(size)]
    return "\n".join([",".join(["id", *NAMES]), *rows]).encode()


def split(answer):
    return lambda n: {NAMES[n % 5]: answer}


def whole(answer):
    return lambda n: dict.fromkeys(NAMES, answer)


def means(study, **view):
    return [row["estimate"] for row in study.estimates(**view)]


@pytest.fixture
def fielded(service):
    """A hundred people have each said 1 to one of the five."""
    study = service.create(*(scale(name, 2) for name in NAMES), policy="uniform")
    for n in range(100):
        ask(study, n, 1)
    return study


def test_a_split_file_stands_for_all_of_its_people(fielded):
    report = send(fielded, table(100, split(2)))
    assert "is read as not asked" in " ".join(report["notes"])
    assert means(fielded) == pytest.approx([1.5] * 5, abs=0.04)
    send(fielded, table(200, whole(2), "g"))
    assert means(fielded) == pytest.approx([1.75] * 5, abs=0.04)
    send(fielded, table(100, split(2)), blanks="not_eligible")
    assert means(fielded) == pytest.approx([2 - 100 / 320] * 5, abs=0.04)


def test_many_small_files_are_one_source(fielded):
    for part in range(20):
        send(fielded, table(5, lambda n, part=part: {NAMES[part % 5]: 2}, f"f{part}-"))
    assert means(fielded) == pytest.approx([1.5] * 5, abs=0.04)


def test_a_file_without_a_question_does_not_speak_for_it(fielded):
    send(fielded, table(100, lambda n: {"q0": 2}))
    rows = fielded.estimates()
    assert [(row["estimate"], row["field_share"]) for row in rows[1:]] == [(1, 0.5)] * 4


def test_a_blank_is_not_eligible_where_the_units_own_condition_says_so(local):
    questions = scale("owns", 2, module="first"), scale("car", 2, module="car"), scale("bus", 2, module="bus")
    modules = [{"id": "first", "core": True}, {"id": "car", "ask_if": "{owns} = 1"}]
    study = local.create(*questions, modules=modules, unit="module", policy="uniform")
    for n in range(120):
        interview(study, n, owns=1)
    # A quarter own a car, and half of those are asked about it.
    rows = [f"f{n},{1 if n % 4 == 0 else 2},{2 if n % 8 == 0 else ''},{'' if n % 8 == 0 else 2}" for n in range(160)]
    send(study, "\n".join(["id,owns,car,bus", *rows]).encode())
    assert estimate_of(study, "car")["estimate"] == pytest.approx(1 + 40 / 160, abs=0.02)


@pytest.mark.parametrize("order", [("owns", "car", "bus", "end"), ("end", "car", "bus", "owns")])
def test_a_file_for_each_module_gives_the_same_figures_when_the_gate_comes_last(local, order):
    questions = [scale(name, 2, module=name) for name in ("owns", "car", "bus", "end")]
    modules = [{"id": "owns", "core": True}, {"id": "car", "ask_if": "{owns} = 1"}, {"id": "end", "core": True}]
    study = local.create(*questions, modules=modules, unit="module", completes=500)
    # Half own a car, and were asked about either it or the bus. Only they say 2 of the bus.
    people = [{"owns": 1, "car": 1}, {"owns": 1, "bus": 2}, {"owns": 2, "bus": 1}, {"owns": 2, "bus": 1}] * 25
    for name in order:
        rows = [f"f{n},1,{said[name]}" for n, each in enumerate(people) if name in (said := each | {"end": 1})]
        report = send(study, "\n".join([f"id,Finished,{name}", *rows]), blanks="not_asked")
    assert "questions due" not in report["counts"]
    rows = study.estimates(question=["car", "bus"], estimator="human")
    assert [(row["estimate"], row["n"], row["field_share"]) for row in rows] == [(1, 25, 1), (1.5, 75, 1)]


def test_a_first_file_of_only_those_who_had_one_module_does_not_skew_the_others(local):
    questions = [scale(name, 2, module=name) for name in ("owns", "car", "bus", "train")]
    modules = [{"id": "owns", "core": True}, {"id": "car", "ask_if": "{owns} = 1"}]
    study = local.create(*questions, modules=modules, unit="module")
    # Half own a car, and had two of the three modules. Only they say 2 of the train.
    rows = [f"f{n},{each}" for n, each in enumerate(["1,1,1,", "1,1,,2", "1,,1,2", *["2,,1,1"] * 3] * 100)]
    bus = [f"{row.split(',')[0]},1" for row in rows if row.split(",")[3]]
    send(study, "\n".join(["id,bus", *bus]), blanks="not_asked")
    send(study, "\n".join(["id,owns,car,bus,train", *rows]), blanks="not_asked")
    assert estimate_of(study, "train", estimator="human")["estimate"] == pytest.approx(1.5, abs=0.01)


def with_exclusions(study):
    for n in range(100):
        ask(study, n, 1, exclude=["q0"] if n % 2 else [])


def test_an_import_asks_what_its_blanks_mean_where_the_platform_has_excluded_people(local):
    study = local.create(*(scale(name, 2) for name in NAMES), policy="uniform")
    with_exclusions(study)
    assert "set blanks to not_asked or not_eligible" in refused(422, send, study, table(100, split(2)))
    send(study, table(100, split(2)), blanks="not_asked")
    assert estimate_of(study, "q0")["estimate"] == pytest.approx(1 + 100 / 150, abs=0.04)


def test_figures_are_withheld_if_the_doubt_arises_after_the_import(local, tmp_path):
    study = local.create(*(scale(name, 2) for name in NAMES), policy="uniform")
    (file := tmp_path / "wave.csv").write_bytes(table(100, split(2)))
    send(study, file.read_bytes())
    with_exclusions(study)
    assert [row["reason"] for row in study.estimates()] == ["unclear_blanks", None, None, None, None]
    assert study.get("/regression", question="q0")["reason"] == "unclear_blanks"
    assert "Import the file again" in " ".join(study.get("/tables")["notes"])
    command(local, f"import {study.id} answers {file} --blanks not_eligible")
    assert estimate_of(study, "q0")["estimate"] == pytest.approx(1 + 20 / 70, abs=0.04)


def test_files_alone_are_taken_as_they_are_unless_their_blanks_differ(local):
    study = local.create(*(scale(name, 2) for name in NAMES))
    send(study, table(100, split(1)))
    send(study, table(50, split(2), "g"))
    assert [(row["estimate"], row["effective_base"]) for row in study.estimates()] == [(pytest.approx(4 / 3), None)] * 5
    assert "blanks" in refused(422, send, study, table(150, whole(2), "h"))
    send(study, table(150, whole(2), "h"), blanks="not_asked")
    assert means(study) == pytest.approx([1 + 200 / 300] * 5)


def test_our_own_export_gives_the_same_figures_in_a_new_study(service):
    questions = [scale(name, 2) for name in NAMES]
    study = service.create(*questions, per_respondent=2)
    for n in range(80):
        ask(study, n, 1 + n % 2, exclude=NAMES[2:] if n % 2 else [])
    send(study, table(60, split(2)), blanks="not_asked")
    twin = service.create(*questions)
    report = send(twin, study.client.send("GET", f"{study.path}/exports/answers-wide.csv").content)
    assert not [name for name in report["ignored_columns"] if name.startswith("probability")]
    assert means(twin) == pytest.approx(means(study, borrow=False))


@pytest.mark.parametrize("cell", ["", "-0.5", "50", "half"])
def test_a_probability_that_cannot_be_one_is_refused_by_its_row(local, cell):
    study = local.create(*(scale(name, 2) for name in NAMES))
    assert "row 3" in refused(422, send, study, f"id,q0,probability.q0\na,1,0.5\nb,2,{cell}\nc,,\n".encode())


def test_probabilities_that_stand_for_far_too_many_people_are_refused(local):
    study = local.create(*(scale(name, 2) for name in NAMES))
    rows = [f"{n},1,0.05," if n % 2 else f"{n},,,1" for n in range(200)]
    problem = refused(422, send, study, "\n".join(["id,q0,probability.q0,q1", *rows]).encode())
    assert "stand for 2,000 people, and there are 200" in problem


@pytest.mark.parametrize("given", [1, 4])
def test_a_split_file_alone_is_withheld_where_eligibility_makes_its_chances_unequal(local, given):
    questions = [scale(name, 2, module=f"m{name}") for name in NAMES]
    modules = [{"id": f"m{name}", "ask_if": "{kind} = 'fan'"} for name in NAMES[1:]]
    study = local.create(*questions, modules=modules, unit="module", attributes=["kind"])
    others = [f"o{n},other,1,,,," for n in range(100)]
    fans = [f"f{n},fan," + ",".join("2" * ((n + place) % 5 < given) for place in range(5)) for n in range(100)]
    file = "\n".join([",".join(["id", "kind", *NAMES]), *others, *fans]).encode()
    send(study, file)
    assert estimate_of(study, "q0")["reason"] == "unclear_blanks"
    assert {row["weight.mq0"] + row["probability.mq0"] for row in exported(study, "answers-wide")} == {""}
    send(study, file, blanks="not_asked")
    assert estimate_of(study, "q0")["estimate"] == pytest.approx(1.5)


def test_answers_for_a_part_of_those_who_were_not_drawn_do_not_tilt_the_figure(local):
    study = local.create(*(scale(name, 2) for name in NAMES), policy="uniform")
    for n in range(200):
        ask(study, n, 1 + n // 100)
    before = estimate_of(study, "q0", borrow=False)["estimate"]
    send(study, table(100, lambda n: {"q0": 1}, ""))
    found = study.get("/estimates", question="q0", borrow=False)
    assert (found["estimates"][0]["estimate"], "are left out" in found["notes"][0]) == (before, True)
    twin = local.create(*(scale(name, 2) for name in NAMES))
    send(twin, study.client.send("GET", f"{study.path}/exports/answers-wide.csv").content)
    assert estimate_of(twin, "q0")["estimate"] == pytest.approx(before)
    send(study, table(200, lambda n: {"q0": 1 + n // 100}, ""))
    assert [estimate_of(study, "q0")[name] for name in ("estimate", "n")] == [1.5, 200]


def test_the_rest_of_a_file_that_stated_its_probabilities_is_not_counted_twice(fielded):
    rows = [f"f{n},2,0.25," if n % 4 == 0 else f"f{n},,,2" for n in range(100)]
    send(fielded, "\n".join(["id,q0,probability.q0,q1", *rows]).encode())
    send(fielded, table(100, lambda n: {"q0": 2}))
    assert estimate_of(fielded, "q0", borrow=False)["estimate"] == pytest.approx(1.5, abs=0.04)


@pytest.mark.full
@pytest.mark.parametrize("for_everyone", [False, True])
def test_a_copy_that_is_added_after_the_close_has_the_figures_of_its_original(local, for_everyone):
    """Republicans are not eligible for half of the modules, so their chance of the others is twice as high."""
    questions, crowd = borrowing.partisans(6, 5)
    questions = [each | {"module": f"m{place}"} for place, each in enumerate(questions)]
    modules = [{"id": f"m{place}", "ask_if": "{party} != 'Republican'"} for place in (3, 4, 5)]
    study = local.create(*questions, modules=modules, unit="module", per_respondent=2, attributes=["party"])
    borrowing.interviewed(study, questions, crowd, range(400), threads=1)
    study.post("/close")
    borrowing.fitted(study)
    before = estimate_of(study, "q0", borrow=False)["estimate"]
    study.post("/questions", questions=[questions[0] | {"id": "copy"}])
    asked = [row["respondent_id"] for row in exported(study, "answers-wide") if row["q0"] or for_everyone]
    send(study, "\n".join(["id,copy", *(f"{each},{crowd.answers[int(each[1:]), 0]:g}" for each in asked)]).encode())
    borrowing.fitted(study)
    original, copy = (estimate_of(study, name) for name in ("q0", "copy"))
    assert estimate_of(study, "q0", borrow=False)["estimate"] == before
    assert (original["beta"] > 0, copy["field_share"]) == (True, 1)
    if for_everyone:
        assert copy["human_mean"] == pytest.approx(np.mean(crowd.answers[:400, 0]))
    expected = copy["human_mean"] if for_everyone else original["estimate"]
    assert copy["estimate"] == pytest.approx(expected, abs=1e-3)


def test_people_whom_an_earlier_release_imported_are_found_by_the_migration(fielded, service):
    send(fielded, table(100, split(2)))
    before, migration = means(fielded), ScriptDirectory.from_config(alembic_config(None)).get_revision("0005").module
    with service.store.database.write() as connection:
        connection.execute(sa.update(people).values(file=None))
        connection.execute(sa.text(migration.ONLY_IMPORTED))
        assert connection.scalar(sa.select(sa.func.count(people.c.file))) == 100
    frame_cache.forget(service.store, fielded.id)
    assert means(fielded) == before


def split_file(prefix, size, **answers):
    """One person in four is given the module `one`, with these answers. The rest answer the other module."""
    given = ",".join(map(str, answers.values()))
    rows = (f"{prefix}{n},,{given}" if n % 4 == 0 else f"{prefix}{n},1{',' * len(answers)}" for n in range(size))
    return "\n".join([",".join(["id", "other", *answers]), *rows]).encode()


def with_a_split_file(service):
    """Its 80 people say 1 to both of the module's questions."""
    questions = scale("y", 2, module="one"), scale("z", 2, module="one"), scale("other", 2, module="two")
    study = service.create(*questions, unit="module")
    send(study, split_file("a", 80, y=1, z=1), blanks="not_asked")
    return study


def figure_and_share(study, question):
    found = study.estimates(question=question, estimator="human")[0]
    return found["estimate"], found["field_share"]


def test_a_later_file_with_one_question_for_everyone_does_not_move_the_rest_of_its_module(service):
    study = with_a_split_file(service)
    send(study, split_file("b", 80, z=2), blanks="not_asked")
    send(study, "\n".join(["id,y", *(f"b{n},2" for n in range(80))]).encode())
    assert [figure_and_share(study, name) for name in "yz"] == [(pytest.approx(1.5), 1)] * 2
    rows = [(float(row["z"]), float(row["weight.one.z"])) for row in exported(study, "answers-wide") if row["z"]]
    assert sum(z * weight for z, weight in rows) / sum(weight for _, weight in rows) == pytest.approx(1.5)


def test_a_small_file_does_not_stand_for_other_small_files_that_lack_its_question(local):
    study = with_a_split_file(local)
    send(study, split_file("b", 40, y=2, z=1), blanks="not_asked")
    for prefix in "cd":
        send(study, split_file(prefix, 40, z=1), blanks="not_asked")
    assert figure_and_share(study, "y") == pytest.approx((160 / 120, 120 / 200))


def test_a_file_that_is_imported_again_with_a_question_has_it(local):
    study = with_a_split_file(local)
    send(study, split_file("b", 80, z=1), blanks="not_asked")
    lines = split_file("b", 80, z=1, y="").decode().splitlines()
    lines[1] += "2"
    send(study, "\n".join(lines).encode(), blanks="not_asked")
    assert figure_and_share(study, "y") == pytest.approx((88 / 84, 1))


def test_small_files_in_which_the_few_who_had_a_module_skip_a_question_have_it(local):
    study = with_a_split_file(local)
    for day in range(10):
        send(study, split_file(f"day{day}-", 8, y="" if day % 2 else 2, z=1), blanks="not_asked")
    assert figure_and_share(study, "y") == pytest.approx((160 / 120, 1))


def test_break_offs_who_finish_in_a_later_export_count_as_if_it_had_come_first(service):
    questions = scale("start", 2, module="core"), scale("y", 2, module="one"), scale("other", 2, module="two")
    study = service.create(*questions, unit="module", modules=[{"id": "core", "core": True}])
    send(study, split_file("a", 80, y=1), blanks="not_asked")
    send(study, "\n".join(["id,start,Finished", *(f"b{n},1,0" for n in range(80))]).encode(), blanks="not_asked")
    send(study, split_file("b", 80, y=2), blanks="not_asked")
    assert figure_and_share(study, "y") == pytest.approx((1.5, 1))


def test_a_file_that_leaves_break_offs_unfinished_says_so(local):
    study = local.create(scale("a", module="m"), scale("b", module="m"), unit="module", completes=9)
    send(study, "id,Finished,a,b\nstayed,1,1,1\nleft,0,1,")
    report = send(study, "id,a,b\nstayed,1,1\nleft,1,2")
    assert "are still break-offs: 1." in " ".join(report["notes"])
    send(study, "id,Finished,a,b\nleft,1,1,2")
    assert estimate_of(study, "b")["n"] == 2


def with_a_module_for_owners(local, *others):
    questions = scale("age", module="first"), scale("owns", 2, module="first"), scale("car", 2, module="car"), *others
    modules = [{"id": "first", "core": True}, {"id": "car", "ask_if": "{owns} = 1"}]
    return local.create(*questions, modules=modules, unit="module", completes=500)


def test_break_offs_before_a_gate_who_finish_in_a_later_export_leave_its_weights_right(local):
    study = with_a_module_for_owners(local, scale("bus", 2, module="bus"))
    # Half own a car, and were asked about either it or the bus. Only they say 2 of the bus.
    rows = [f"f{n},1,3,{each}" for n, each in enumerate(["1,1,", "1,,2", "2,,1", "2,,1"] * 20)]
    for part in ([*(f"f{n},0,3,,," for n in range(8)), *rows[8:]], rows):
        report = send(study, "\n".join(["id,Finished,age,owns,car,bus", *part]), blanks="not_asked")
    assert "questions due" not in report["counts"]
    assert estimate_of(study, "bus", estimator="human")["estimate"] == pytest.approx(1.5)


def test_our_own_export_keeps_completes_who_were_asked_only_the_opening(local):
    study, copy = with_a_module_for_owners(local), with_a_module_for_owners(local)
    send(study, "id,Finished,age,owns,car\nowner,1,3,1,1\nother,1,3,2,")
    send(copy, study.client.send("GET", f"{study.path}/exports/answers-wide.csv").content)
    assert estimate_of(copy, "owns")["estimate"] == estimate_of(study, "owns")["estimate"] == 1.5
