"""Someone who was shown a tick-all question and ticked nothing chose none of its options."""

import httpx
import pytest

from tests.support.browsing import Browser
from tests.support.qualtrics import export
from tests.support.studies import estimate_of, exported, refused, scale, send, tick_all

PEOPLE = [[1], [2], *[[]] * 8]


def boats(study):
    row = estimate_of(study, "owns", estimator="human")
    return row["n"], row["estimate"]


def on_a_page(local, study, person, ticks):
    Browser(local, study, person).start().answer(owns=ticks or "")


def by_webhook(local, study, person, ticks):
    study.next_assignment(person)
    data = {"respondent_id": person} | ({"owns": [["Boat", "Plane"][ticks[0] - 1]]} if ticks else {})
    body = {"event": "responseFinished", "data": {"data": data}}
    httpx.post(f"{local.url}{study.path}/webhooks/formbricks", params={"key": study.create_key("field")}, json=body)


def by_call(blank, names_page=False, **more):
    def post(local, study, person, ticks):
        page = {"assignment_id": study.next_assignment(person)["assignment_id"]}
        study.respond(person, {"owns": ticks} if ticks else blank, **more | (page if names_page else {}))

    return post


ROUTES = {
    "page": on_a_page,
    "blank": by_call({"owns": ""}),
    "null": by_call({"owns": None}),
    "left out of its page": by_call({}, names_page=True),
    "left out at the finish": by_call({}, finished=True),
    "webhook": by_webhook,
}


@pytest.mark.parametrize("route", ROUTES)
def test_no_ticks_are_in_the_base(local, route):
    study = local.create(tick_all("owns"), link={}, completes=20)
    for person, ticks in enumerate(PEOPLE):
        ROUTES[route](local, study, str(person), ticks)
    assert boats(study) == (10, pytest.approx(0.1))


@pytest.mark.parametrize("label", ["None of these", "Don't know"])
def test_a_blank_is_a_skip_only_if_none_is_an_option(local, label):
    question = tick_all("owns", "Boat", label)
    question["options"][1]["exclusive"] = True
    study = local.create(question)
    for person, ticks in enumerate(PEOPLE):
        ROUTES["blank"](local, study, str(person), ticks)
    assert boats(study)[0] == (2 if label == "None of these" else 10)


def test_a_question_that_was_not_shown_is_not_none(local):
    questions = scale("rich", 2, module="m"), tick_all("owns", module="m", ask_if="{rich} = 1"), tick_all("other")
    study = local.create(*questions, modules=[{"id": "m", "core": True}])
    for person, rich in enumerate((1, 2)):
        study.next_assignment(str(person), answers={"rich": rich, "owns": "", "other": ""})
    assert [(row["owns_1"], row["other_1"]) for row in exported(study, "answers-wide")] == [("0", ""), ("", "")]


def test_a_blank_replaces_no_ticks_and_a_misnamed_answer_is_not_none(local):
    study = local.create(tick_all("owns"))
    ROUTES["blank"](local, study, "a", [1])
    assert "kept: owns" in study.post("/responses", respondent_id="a", answers={"owns": ""})["notice"]
    study.post("/responses", respondent_id="b", assignment_id=study.next_assignment("b")["assignment_id"], owns="1")
    assert boats(study) == (1, 1)


def test_a_tick_all_that_is_left_out_beside_an_answer_is_none(local):
    study = local.create(scale("a", module="m"), tick_all("owns", module="m"), unit="module")
    for person, ticks in enumerate(PEOPLE):
        study.next_assignment(str(person))
        study.respond(str(person), {"a": 1} | ({"owns": ticks} if ticks else {}))
    assert (boats(study), set(study.post("/recheck").values())) == ((10, pytest.approx(0.1)), {0})


def test_limesurveys_empty_boxes_are_none_beside_an_unknown_field(local):
    study = local.create(tick_all("owns"))
    study.next_assignment("r")
    response = {"respondentid": "r", "owns_1": "", "owns_2": "", "wave": "2"}
    body = {"api_token": study.create_key("field"), "response": response}
    httpx.post(f"{local.url}{study.path}/webhooks/limesurvey", json=body)
    assert boats(study) == (1, 0)


@pytest.mark.parametrize(("finished", "first"), [(0, {}), (1, {"unticked": "not_shown"})])
def test_a_later_file_can_show_that_a_blank_was_none(local, finished, first):
    study = local.create(scale("a"), tick_all("owns"), completes=9, per_respondent=2)
    send(study, "id,exclude\nbarred,owns", "/pool")
    send(study, f"id,Finished,a,owns\nboat,1,1,1\nb,{finished},2,\nc,{finished},1,\nbarred,{finished},1,", **first)
    send(study, "id,Finished,a,owns\nboat,1,1,1\nb,1,2,\nc,1,1,\nbarred,1,1,")
    assert boats(study) == (3, pytest.approx(1 / 3))


def cells(ticks):
    return ["1" if value in ticks else "" for value in (1, 2)]


FILES = {
    "one column": "id,owns\n" + "\n".join(f"p{n},{''.join(map(str, each))}" for n, each in enumerate(PEOPLE)),
    "a column each": "id,owns_1,owns_2\n" + "\n".join(f"p{n},{','.join(cells(e))}" for n, e in enumerate(PEOPLE)),
    "with another": "id,a,owns\n" + "\n".join(f"p{n},3,{''.join(map(str, each))}" for n, each in enumerate(PEOPLE)),
    "qualtrics": export([("owns", "QID1")], [[0, f"R_{n}", (each or [""])[0]] for n, each in enumerate(PEOPLE)]),
    "seen marks": export(
        [("owns", "QID1")], [[0, f"R_{n}", (e or [-99])[0]] for n, e in enumerate(PEOPLE)] + [[0, "R_x", ""]]
    ),
}


@pytest.mark.parametrize("kind", FILES)
def test_a_files_blanks_are_in_the_base(service, kind):
    study = service.create(scale("a"), tick_all("owns"), per_respondent=2)
    send(study, FILES[kind])
    assert boats(study) == (10, pytest.approx(0.1))


def test_a_break_off_who_never_reached_it_is_not_none(local):
    questions = scale("a", module="m"), tick_all("owns", module="m"), scale("b", module="m")
    study = local.create(*questions, unit="module")
    send(study, "id,Finished,a,owns,b\nboat,1,1,1,1\nnone,1,1,,\nleft early,0,1,,\nleft late,0,1,,1")
    assert boats(study) == (3, pytest.approx(1 / 3))


def test_a_split_file_is_asked_about_and_our_own_export_comes_back_the_same(local):
    questions = scale("a"), scale("b"), tick_all("owns")
    study, file = local.create(*questions), "id,a,b,owns\n1,3,,\n2,,3,\n3,,,1\n4,,,[]"
    assert "set unticked" in refused(422, send, study, file)
    send(study, file, unticked="not_shown")
    copy = local.create(*questions)
    send(copy, study.client.send("GET", f"{study.path}/exports/answers-wide.csv").content)
    assert boats(study) == boats(copy) == (2, 0.5)


@pytest.mark.parametrize("options", [{}, {"blanks": "not_asked"}, {"unticked": "none"}])
@pytest.mark.parametrize("without", [1, 30])
def test_a_row_that_is_blank_in_a_whole_rotating_module_was_not_shown_its_tick_all(local, without, options):
    questions = scale("a", module="m"), tick_all("owns", module="m"), scale("b", module="other")
    study = local.create(*questions, unit="module")
    rows = [f"had{n},3,{'1' * (n == 0)},3" for n in range(10)] + [f"lacked{n},,,3" for n in range(without)]
    send(study, "\n".join(["id,a,owns,b", *rows]), **options)
    assert boats(study) == (10, pytest.approx(0.1))


def test_a_file_in_which_each_person_lacks_only_one_question_is_asked_about(local):
    names = [*"abcdefgh", "owns"]
    study = local.create(*map(scale, names[:-1]), tick_all("owns"))
    rows = [",".join([f"p{n}", *("" if place == n % 9 else "1" for place in range(9))]) for n in range(18)]
    assert "set unticked" in refused(422, send, study, "\n".join([",".join(["id", *names]), *rows]))


def test_a_file_of_only_a_rotating_tick_all_is_asked_about(local):
    study = local.create(scale("a"), tick_all("owns"))
    assert "set unticked" in refused(422, send, study, FILES["one column"])
    send(study, FILES["one column"], unticked="none")
    assert boats(study) == (10, pytest.approx(0.1))


@pytest.mark.parametrize("heading", ["probability.owns", "probability_owns"])
def test_someone_with_a_probability_and_no_tick_chose_none(local, heading):
    study = local.create(scale("a"), tick_all("owns"))
    rows = [f"had{n},,{'1' * (n == 0)},0.5" for n in range(10)] + [f"lacked{n},3,," for n in range(10)]
    send(study, "\n".join([f"id,a,owns,{heading}", *rows]))
    assert boats(study) == (10, pytest.approx(0.1))


@pytest.mark.parametrize("gate_first", [True, False])
@pytest.mark.parametrize("gated", ["core module", "rotating module", "question"])
def test_ticking_nothing_counts_whether_its_gate_comes_in_an_earlier_file_or_a_later_one(local, gated, gate_first):
    condition = {"ask_if": "{sails} = 1"}
    of_module, of_question = ({}, condition) if gated == "question" else (condition, {})
    questions = scale("sails", 2, module="first"), scale("a", module="m"), tick_all("owns", module="m", **of_question)
    modules = [{"id": "first", "core": True}, {"id": "m", "core": gated == "core module", **of_module}]
    study = local.create(*questions, modules=modules, unit="module")
    gates = "\n".join(["id,Finished,sails", *(f"p{n},1,{1 + (n >= 10)}" for n in range(20))])
    people = range(20 if gated == "question" else 10)
    ticks = "\n".join(["id,Finished,a,owns", *(f"p{n},1,3,{'1' * (n == 0)}" for n in people)])
    for file in (gates, ticks) if gate_first else (ticks, gates):
        send(study, file)
    assert boats(study) == (10, pytest.approx(0.1))
    send(study, "id,sails\np19,1")  # they were never shown it
    assert boats(study) == (10, pytest.approx(0.1))


def test_ticking_nothing_counts_when_its_gates_own_gate_comes_later(local):
    follow_ups = scale("a", module="m", ask_if="{sails} = 1"), tick_all("owns", module="m", ask_if="{a} > 1")
    modules = [{"id": "first", "core": True}]
    study = local.create(scale("sails", 2, module="first"), *follow_ups, modules=modules, unit="module")
    send(study, "id,Finished,a,owns\nboat,1,3,1\nnone,1,3,\nnot shown,1,1,")
    send(study, "id,Finished,sails\nboat,1,1\nnone,1,1\nnot shown,1,1")
    assert boats(study) == (2, 0.5)


def with_a_gated_module(local):
    questions = scale("a", module="first"), scale("sails", 2, module="first"), tick_all("owns", module="m")
    modules = [{"id": "first", "core": True}, {"id": "m", "core": True, "ask_if": "{sails} = 1"}]
    return local.create(*questions, scale("b", module="end"), modules=modules, unit="module", completes=9)


def test_a_break_off_who_finishes_in_a_later_export_can_have_ticked_nothing(local):
    study = with_a_gated_module(local)
    send(study, "id,Finished,a,sails,owns,b\nboat,1,3,1,1,3\nnone,0,3,,,\nashore,0,3,,,")
    send(study, "id,Finished,a,sails,owns,b\nboat,1,3,1,1,3\nnone,1,3,1,,3\nashore,1,3,2,,3")
    assert boats(study) == (2, 0.5)


def test_the_report_says_when_filling_in_a_gate_leaves_tick_alls_out_of_the_base(local):
    study = with_a_gated_module(local)
    send(study, "id,Finished,a,sails,owns,b\nboat,1,3,1,1,3\nunknown,1,3,,,3")
    assert "left out of the base: 1." in " ".join(send(study, "id,sails\nunknown,1")["notes"])
    send(study, "id,owns\nunknown,[]")
    assert boats(study) == (2, 0.5)


def test_someone_who_saw_everything_and_answered_nothing_has_not_chosen_none(local):
    questions = scale("a", module="m"), scale("b", module="other"), tick_all("owns", module="end")
    study = local.create(*questions, modules=[{"id": "end", "core": True}], unit="module", completes=9)
    rows = [[0, "R_boat", 3, 3, 1], [0, "R_none", 3, 3, -99], [0, "R_blank", -99, -99, -99]]
    send(study, export([("a", "QID1"), ("b", "QID2"), ("owns", "QID3")], rows))
    assert boats(study) == (2, 0.5)


def test_a_finished_row_with_no_answer_at_all_has_not_chosen_none(local):
    questions = scale("a", module="m"), scale("b", module="other"), tick_all("owns", module="end")
    study = local.create(*questions, modules=[{"id": "end", "core": True}], unit="module", completes=9)
    send(study, "id,Finished,a,b,owns\nboat,1,3,3,1\nnone,1,3,3,\nblank,1,,,")
    assert boats(study) == (2, 0.5)


def test_a_file_that_is_said_to_be_split_is_asked_about(local):
    study = local.create(scale("a"), tick_all("owns"))
    assert "set unticked" in refused(422, send, study, FILES["with another"], blanks="not_asked")


@pytest.mark.parametrize("policy", ["uniform", "ucb-argmax"])
def test_a_closing_import_gives_none_only_to_those_who_drew_it(local, policy):
    study = local.create(scale("a"), tick_all("owns"), policy=policy)
    drawn = [study.next_assignment(str(n))["unit"] for n in range(10)]
    send(study, "id,a,owns\n" + "\n".join(f"{n},{'3' * (unit == 'a')}," for n, unit in enumerate(drawn)))
    assert boats(study) == (drawn.count("owns"), 0)


@pytest.mark.parametrize(("others", "disposition"), [("a", "complete"), ("ab", "broke_off")])
def test_ticking_nothing_does_not_make_a_complete_of_someone_who_skips_everything(local, others, disposition):
    questions = [tick_all("uses", module="m"), *(scale(name, module="m") for name in others)]
    study = local.create(*questions, unit="module")
    reply = study.next_assignment("r")
    study.next_assignment("r", answers=dict.fromkeys(["uses", *others]), assignment_id=reply["assignment_id"])
    assert exported(study, "respondents")[0]["disposition"] == disposition
