"""The study in *Beyond Correlation*, and what an independent simulation of 6,000 corpora found for it."""

import math

from abtails import analyse
from abtails.arrays import Z95, Estimate
from abtails.parameters.load import read_file, validate
from abtails.report.project import HOME
from abtails.simulators.study import Estimator, Study, World

_FILE = read_file(HOME / "params/beyond-correlation.yml")
_PARAMS = validate(_FILE)
WORLD = World.from_settings(_PARAMS.world)
ESTIMATOR = Estimator.of(WORLD, _PARAMS)

_INDEPENDENT_CORPORA = 6000
_EXPECTED = {
    "proxy_significant": {"release_rate": 0.135, "cte": -90, "type_s": 0.593},
    "goal_significant": {"release_rate": 0.077, "cte": 204, "type_s": 0.156},
    "posterior_95": {"release_rate": 0.028, "cte": 109, "type_s": 0.058},
    "posterior_mean": {"release_rate": 0.498, "cte": 651, "type_s": 0.298},
    "observed": {"mse": 0.271, "mae": 0.407},
    "posterior": {"mse": 0.056, "mae": 0.184},
}


def study(**changes: object) -> Study:
    """The study as the report runs it, without its other scenarios."""
    return analyse(**_FILE | {"sensitivity_corpora": 0} | changes).study.main


def gaps(study: Study) -> dict[str, float]:
    """Each cell of Tables 1 and 2 less its expected value, in combined Monte Carlo standard errors."""
    ours: dict[str, dict[str, Estimate]] = {name: study.goal_error(name) for name in ("observed", "posterior")}
    for rule in study.rules:
        ours[rule] = vars(study.score(rule)) | {"cte": study.gain(rule).times(10_000)}
    combined = math.sqrt(1 + study.corpora / _INDEPENDENT_CORPORA) / Z95
    return {
        f"{row} {column}": ((cell := ours[row][column]).mean - value) / (combined * (cell.upper - cell.mean))
        for row, values in _EXPECTED.items()
        for column, value in values.items()
    }
