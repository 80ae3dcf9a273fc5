"""A file's blank tick-all is "none" if the first values of its gates showed it, in whatever order they come."""

from itertools import product

import pytest

from tests.support.studies import estimate_of, refused, scale, send, tick_all

BOTH = "{early} = 1 and {late} = 1"
RULES = {
    BOTH: lambda early, late: early == late == 1,
    "{early} = 1 or {late} = 1": lambda early, late: 1 in (early, late),
    "{early} = 1 and {late} != 2": lambda early, late: early == late == 1,
}
ORDERS = [
    "late, ticks, fixes",
    "ticks, late, fixes",
    "ticks, fixes, late",
    "ticks, fixes, ticks, late",
    "ticks, fixes, fixes, late",
    "ticks, fixes, late, fixes",
    "ticks, everything",
    "ticks, late, fixes, ticks",
    "rest, late, ticks",
    "rest, late, fixes, ticks",
]


COLUMNS = {
    "late": "Finished a late",
    "ticks": "Finished a early owns z",
    "rest": "Finished a early z",
    "fixes": "early",
    "everything": "Finished a early late owns z",
}


def create(local, condition, on="question", early="question", late="question"):
    kinds = {"early": early, "late": late}
    gates = [scale(name, 2, module=name) for name, kind in kinds.items() if kind == "question"]
    owns = tick_all("owns", module="m", **({"ask_if": condition} if on == "question" else {}))
    questions = scale("a", module="first"), *gates, owns, scale("z", module="last")
    modules = {question["module"]: {"id": question["module"], "core": True} for question in questions}
    modules["m"] |= {"ask_if": condition} if on == "module" else {}
    arms = [{"id": name, "arms": [{"id": "1"}, {"id": "2"}]} for name, kind in kinds.items() if kind == "arm"]
    attributes = [name for name, kind in kinds.items() if kind == "attribute"]
    return local.create(*questions, modules=[*modules.values()], attributes=attributes, experiments=arms, unit="module")


def base_and_share(study):
    row = estimate_of(study, "owns", estimator="human")
    return row["n"], row["estimate"]


def check(study, rule, order):
    """There is one person of each kind. Each round of fixes turns over `early` for half of them."""
    people = [
        {"id": f"p{n}", "Finished": 1, "a": 3, "early": early, "late": late, "z": 3}
        | {"owns": tick * rule(early, late), "was_shown": rule(early, late), "is_fixed": is_fixed}
        for n, (early, late, tick, is_fixed) in enumerate(product((1, 2), (1, 2), ("1", ""), (True, False)))
    ]
    for step in order.split(", "):
        for person in people:
            if step in ("fixes", "everything") and person["is_fixed"]:
                person["early"] = 3 - person["early"]
        names = ["id", *COLUMNS[step].split()]
        rows = [",".join(str(person[name]) for name in names) for person in people]
        send(study, "\n".join([",".join(names), *rows]), overwrite=True, unticked="none")
    base = [each["owns"] for each in people if each["was_shown"] and rule(each["early"], each["late"])]
    assert base_and_share(study) == (len(base), pytest.approx(base.count("1") / len(base))), order


@pytest.mark.parametrize("on", ["question", "module"])
@pytest.mark.parametrize("condition", RULES)
def test_the_order_of_files_and_corrections_changes_no_base(local, condition, on):
    for order in ORDERS:
        check(create(local, condition, on), RULES[condition], order)


@pytest.mark.parametrize("kinds", [{"early": "attribute"}, {"early": "arm"}, {"late": "attribute"}, {"late": "arm"}])
def test_a_gate_can_be_an_attribute_or_an_arm(local, kinds):
    for order in ORDERS:
        check(create(local, BOTH, **kinds), RULES[BOTH], order)


@pytest.mark.parametrize("by", ["pool", "call"])
def test_an_attribute_can_come_by_any_route_and_its_correction_shows_nothing(service, by):
    study = create(service, "{late} = 1", late="attribute")
    send(study, "id,a,owns,z\nboat,3,1,3\nnone,3,,3\nashore,3,,3")
    for person, late in [("boat", "1"), ("none", "1"), ("ashore", "2"), ("ashore", "1")]:
        if by == "pool":
            study.post("/pool", people=[{"id": person, "attributes": {"late": late}}])
        else:
            study.post("/responses", respondent_id=person, attributes={"late": late})
    assert base_and_share(study) == (2, 0.5)


@pytest.mark.parametrize("between", ["\n", "\f"], ids=["one file", "two files"])
def test_a_blank_attribute_hid_the_tick_all(local, between):
    study = create(local, "{late} = 1", late="attribute")
    for rows in f"boat,3,1,1,3\nnone,3,1,,3{between}unknown,3,,,3".split("\f"):
        send(study, f"id,a,late,owns,z\n{rows}")
    send(study, "id,late\nunknown,1")
    assert base_and_share(study) == (2, 0.5)


def test_what_is_said_outright_waits_for_no_gate(local):
    study = create(local, BOTH)
    send(study, "id,a,early,owns,z\nboat,3,1,1,3\nnone,3,2,,3")
    send(study, "id,early,owns\nboat,1,\nnone,1,[]")
    send(study, "id,late\nboat,1\nnone,1")
    assert base_and_share(study) == (2, 0.5)


def test_the_gates_of_all_its_options_can_come_later(local):
    owns = tick_all("owns", module="m")
    for option in owns["options"]:
        option["ask_if"] = "{late} = 1"
    questions = scale("late", 2, module="first"), scale("a", module="m"), owns
    study = local.create(*questions, modules=[{"id": "first", "core": True}], unit="module")
    send(study, "id,a,owns\nboat,3,1\nnone,3,\nashore,3,")
    send(study, "id,late\nboat,1\nnone,1\nashore,2")
    assert base_and_share(study) == (2, 0.5)


def test_a_file_that_lacks_the_arm_that_decides_a_tick_all_is_asked_about(local):
    study = create(local, "{late} = 1", late="arm")
    file = "id,a,owns,z\nboat,3,1,3\nnone,3,,3\nashore,3,,3"
    assert "Add a column 'late'" in refused(422, send, study, file)
    send(study, file, unticked="none")
    send(study, "id,a,owns,z\nnone,4,,")  # a correction is not asked about again
    send(study, "id,late\nboat,1\nnone,1\nashore,2")
    assert base_and_share(study) == (2, 0.5)


def test_a_file_for_one_arm_needs_no_column_of_arms(local):
    modules = [{"id": "m", "core": True, "ask_if": "{late} = 1"}]
    arms = [{"id": "late", "arms": [{"id": "1"}, {"id": "2"}]}]
    owns = tick_all("owns", module="m")
    owns["options"][1]["ask_if"] = "{late} = 1"
    study = local.create(scale("a", module="m"), owns, modules=modules, experiments=arms, unit="module")
    assert "which arm of 'late'" in " ".join(send(study, "id,a,owns\nboat,3,1\nnone,3,")["notes"])
    assert base_and_share(study) == (2, 0.5)


@pytest.mark.parametrize("module", ["m", "new"])
@pytest.mark.parametrize("condition", [None, "{a} = 3", "{a} = 3 or {late} = 1", "{late} = 1"])
def test_those_who_came_before_a_tick_all_was_added_are_not_in_its_base(local, condition, module):
    modules = [{"id": "m", "core": True}]
    study = local.create(scale("a", module="m"), modules=modules, unit="module", attributes=["late"])
    send(study, "id,Finished,a\nearlier,1,3")
    added = {"modules": [{"id": "new", "core": True}]} if module == "new" else {}
    study.post("/questions", questions=[tick_all("owns", module=module, ask_if=condition)], **added)
    for _ in range(2):
        report = send(study, "id,Finished,a,owns\nearlier,1,3,\nboat,1,3,1\nnone,1,3,")
        assert "earlier files lacked owns: 1." in " ".join(report["notes"])
    send(study, "id,late\nearlier,1\nboat,1\nnone,1")
    assert base_and_share(study) == (2, 0.5)


@pytest.mark.parametrize(("options", "expected"), [({}, (2, 0.5)), ({"unticked": "none"}, (4, 0.25))])
def test_a_tick_all_that_early_exports_lacked_was_not_asked_then_unless_the_user_says_so(local, options, expected):
    study = local.create(scale("a", module="m"), tick_all("owns", module="m"), unit="module")
    send(study, "id,Finished,a\nfirst,1,3\nsecond,1,3")
    send(study, "id,Finished,a,owns\nfirst,1,3,\nsecond,1,3,\nboat,1,3,1\nnone,1,3,", **options)
    assert base_and_share(study) == expected


def test_a_tick_alls_empty_column_puts_no_earlier_complete_in_its_base(local):
    study = local.create(scale("a", module="m"), tick_all("owns", module="m"), unit="module")
    send(study, "id,Finished,a\nearlier,1,3")
    for rows in ("earlier,1,3,", "earlier,1,3,\nboat,1,3,1\nnone,1,3,", "earlier,1,4,"):
        send(study, f"id,Finished,a,owns\n{rows}")
    assert base_and_share(study) == (2, 0.5)


def test_a_modules_daily_file_counts_its_one_new_person_who_ticked_nothing(local):
    study = local.create(scale("a", module="m"), scale("b", module="m"), tick_all("owns", module="m"), unit="module")
    for day in (["boat"], ["boat", "none"]):
        send(study, "\n".join(["id,Finished,a", *(f"{name},1,3" for name in day)]))
        send(study, "\n".join(["id,Finished,b,owns", *(f"{name},1,3,{'1' * (name == 'boat')}" for name in day)]))
    assert base_and_share(study) == (2, 0.5)


def test_nobody_waits_for_a_gate_that_they_were_routed_past(local):
    follow_ups = scale("a", module="m", ask_if="{sails} = 1"), tick_all("owns", module="m", ask_if="{a} > 1")
    study = local.create(scale("sails", 2, module="m"), *follow_ups, unit="module")
    assert "do not have yet" not in " ".join(send(study, "id,Finished,sails,a,owns\nashore,1,2,,")["notes"])


def test_the_report_says_who_still_lacks_a_gate(local):
    study = create(local, "{late} != 2", late="attribute")
    assert "do not have yet: 2." in " ".join(send(study, "id,a,owns,z\nboat,3,1,3\nnone,3,,3\nashore,3,,3")["notes"])
    assert "do not have yet" not in " ".join(send(study, "id,a,late\nboat,3,1\nnone,3,1\nashore,3,2")["notes"])
    assert base_and_share(study) == (2, 0.5)


def test_a_later_file_of_new_questions_has_those_who_ticked_nothing(local):
    study = local.create(*(scale(name, module="m") for name in "ab"), tick_all("owns", module="m"), unit="module")
    send(study, "id,a\nboat,3\nnone,3")
    send(study, "id,b,owns\nboat,3,1\nnone,3,")
    assert base_and_share(study) == (2, 0.5)


def test_a_break_off_who_went_back_and_finished_is_judged_by_their_last_row(local):
    study = create(local, "{early} = 1 or {late} = 1", late="attribute")
    study.post("/questions", questions=[scale("y", module="last", new_page=True)])
    send(study, "id,Finished,a,early,owns,z,y\nboat,1,3,1,1,3,3\nnone,0,3,2,,3,")
    send(study, "id,Finished,a,early,owns,z,y\nboat,1,3,1,1,3,3\nnone,1,3,1,,3,3")
    assert base_and_share(study) == (2, 0.5)


def test_a_blank_cell_does_not_hide_an_attribute_that_was_uploaded(local):
    study = create(local, BOTH, early="attribute")
    study.post("/pool", people=[{"id": person, "attributes": {"early": "1"}} for person in ("boat", "none")])
    send(study, "id,a,early,owns,z\nboat,3,,1,3\nnone,3,,,3")
    send(study, "id,late\nboat,1\nnone,1")
    assert base_and_share(study) == (2, 0.5)
