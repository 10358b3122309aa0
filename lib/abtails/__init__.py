"""Turn a history of A/B tests into a report. The names here are the public ones; see docs/python-api.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from abtails.machine import provide_caches, require_posix

if TYPE_CHECKING:
    from abtails.analysis import Analysis
    from abtails.api import analyse, fit_proxy, load, read_history, simulate_release
    from abtails.arrays import Estimate
    from abtails.errors import InputError, ReportError, Withheld
    from abtails.estimators.effects.comparisons import Comparisons
    from abtails.estimators.effects.effects import EffectModel
    from abtails.estimators.tails.fit import TailFit, fit_tails
    from abtails.estimators.tails.marginal import posterior
    from abtails.estimators.tails.prior import Prior
    from abtails.report.chapter import Chapter
    from abtails.report.meeting import review
    from abtails.report.runner import build_report
    from abtails.report.workspace import Action
    from abtails.stored.commands import explain, plan, priors, score
    from abtails.text import show

# Each name is imported on first use, so that a simulation's workers do not load the report's machinery.
_HOMES = {
    "analysis": ["Analysis"],
    "api": ["analyse", "fit_proxy", "load", "read_history", "simulate_release"],
    "arrays": ["Estimate"],
    "errors": ["InputError", "ReportError", "Withheld"],
    "estimators.effects.comparisons": ["Comparisons"],
    "estimators.effects.effects": ["EffectModel"],
    "estimators.tails.marginal": ["posterior"],
    "estimators.tails.prior": ["Prior"],
    "estimators.tails.fit": ["TailFit", "fit_tails"],
    "report.chapter": ["Chapter", "show"],
    "report.workspace": ["Action"],
    "report.meeting": ["review"],
    "report.runner": ["build_report"],
    "stored.commands": ["explain", "plan", "priors", "score"],
}
__all__ = [
    "Action", "Analysis", "Chapter", "Comparisons", "EffectModel", "Estimate", "InputError", "Prior", "ReportError",
    "TailFit", "Withheld", "analyse", "build_report", "explain", "fit_proxy", "fit_tails", "load", "plan", "posterior",
    "priors", "read_history", "review", "score", "show", "simulate_release",
]  # fmt: skip

# Numba and Matplotlib choose their caches as they are imported.
provide_caches()


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            if module == "errors":
                return getattr(import_module("abtails.errors"), name)
            require_posix()
            return getattr(import_module(f"abtails.{module}"), name)
    raise AttributeError(f"module 'abtails' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
