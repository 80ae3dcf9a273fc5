import importlib
import inspect
import pkgutil

import pytest

import fieldwise
from fieldwise.analysis import means
from fieldwise.analysis.schemas import EstimatesRequest
from fieldwise.auth.callers import Caller, Role
from fieldwise.records import frame_cache
from tests.support.studies import ask, scale


def test_figures_need_a_caller_and_follow_its_role(local):
    study = local.create(scale("a"))
    for person in range(3):
        ask(study, person, 2)
    with frame_cache.reading(local.store, study.id) as frame:

        def estimate_for(caller):
            return means.estimates(frame, EstimatesRequest(), caller).estimates[0].estimate

        assert estimate_for(Caller("key", Role.ADMIN, None)) == 2
        assert estimate_for(Caller("key", Role.ANALYST, study.id)) is None
        with pytest.raises(AttributeError):
            estimate_for(None)


def test_no_function_has_a_default_caller():
    takes_a_caller = []
    for package in ("admin", "analysis", "exports", "reports"):
        for module in pkgutil.iter_modules([f"{fieldwise.__path__[0]}/{package}"]):
            members = vars(importlib.import_module(f"fieldwise.{package}.{module.name}")).values()
            functions = [member.__init__ if inspect.isclass(member) else member for member in members]
            for function in filter(inspect.isfunction, functions):
                if parameter := inspect.signature(function).parameters.get("caller"):
                    takes_a_caller.append((function.__qualname__, parameter.default))
    assert len(takes_a_caller) > 20
    assert [name for name, default in takes_a_caller if default is not inspect.Parameter.empty] == []
