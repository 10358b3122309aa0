import numpy as np
import pytest

import abtails
from abtails.estimators.effects import chains
from abtails.parameters.load import read_file
from tests.support import ROOT
from validation.worlds import studio

# Settling a fit takes ten times as long as most tests need. Commands and notebooks still run in full, as does any test
# that uses the fixture `settled`.
SETTLED = chains.SETTLED
chains.SETTLED = chains.APART = chains.Effort(chains=2, draws=100, rhat=1.1, ess=0, most_sweeps=1000)


@pytest.fixture(scope="session")
def full_effort():
    return SETTLED


@pytest.fixture
def settled(full_effort, monkeypatch):
    monkeypatch.setattr(chains, "SETTLED", full_effort)


def pytest_collection_modifyitems(items):
    """The files that build whole reports go first, so that neither worker is left alone with one at the end."""
    items.sort(key=lambda item: not item.nodeid.startswith(("tests/test_install", "tests/report/", "reports/")))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def example():
    """The default example's analysis, with a small study. Copy it before setting a part."""
    values = read_file(ROOT / "params/example.yml") | {"corpora": 4, "sensitivity_corpora": 0}
    return abtails.analyse(**values)


@pytest.fixture(scope="session")
def weekly():
    """A studio with weekly snapshots of three metrics, whose effects fade."""
    arms = studio.simulate(0, 200, novelty=2, weekly=True)[0].query("metric in ['d7_return', 'd1_return', 'crashes']")
    return abtails.analyse(arms, goal="d7_return", lower_is_better=["crashes"], guardrails={"crashes": 2})
