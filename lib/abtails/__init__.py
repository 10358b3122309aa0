"""Turn a history of A/B tests into a report. The names here are the public ones; see docs/python-api.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from abtails.arrays import Estimate
    from abtails.errors import InputError, ReportError
    from abtails.papers.marginal import posterior
    from abtails.papers.prior import Prior
    from abtails.papers.tails import TailFit, fit_tails
    from abtails.report.api import fit_proxy, read_history, score, simulate_release
    from abtails.report.chapter import Chapter
    from abtails.report.runner import build_report
    from abtails.text import show

# Each name is imported on first use, so that a simulation's workers do not load the report's machinery.
_HOMES = {
    "arrays": ["Estimate"],
    "errors": ["InputError", "ReportError"],
    "papers.marginal": ["posterior"],
    "papers.prior": ["Prior"],
    "papers.tails": ["TailFit", "fit_tails"],
    "report.api": ["fit_proxy", "read_history", "score", "simulate_release"],
    "report.chapter": ["Chapter", "show"],
    "report.runner": ["build_report"],
}
__all__ = [
    "Chapter", "Estimate", "InputError", "Prior", "ReportError", "TailFit", "build_report", "fit_proxy",
    "fit_tails", "posterior", "read_history", "score", "show", "simulate_release",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"abtails.{module}"), name)
    raise AttributeError(f"module 'abtails' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
