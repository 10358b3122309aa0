"""The example in each public function's docstring. They share the default example's `analysis` and its `run`."""

import doctest
import inspect

import pytest

import abtails
from abtails import text
from tests.advice.weekly import store


def public_functions():
    """The functions of `abtails`, `abtails.show` and `abtails.text`."""
    found = [getattr(home, name) for home in (abtails, text) for name in home.__all__]
    modules = [each for each in found if inspect.ismodule(each)]
    for module in modules:
        own = [each for name, each in vars(module).items() if name[0] != "_" and inspect.getmodule(each) is module]
        found += own
    return {f"{each.__module__}.{each.__name__}": each for each in found if inspect.isfunction(each)}


PUBLIC = public_functions()


@pytest.fixture(scope="module")
def names(example):
    return {"abtails": abtails, "analysis": example, "run": store(example)}


@pytest.mark.parametrize("name", sorted(PUBLIC))
def test_each_public_function_has_an_example_that_holds(name, names, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    function = PUBLIC[name]
    (examples,) = doctest.DocTestFinder(exclude_empty=False).find(function, extraglobs=names)
    outcome = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE).run(examples)
    assert outcome.attempted
    assert not outcome.failed
