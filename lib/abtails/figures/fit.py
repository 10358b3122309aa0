"""The figure of the check of fit."""

from matplotlib.figure import Figure

from abtails.advice.checks.fit_check import FitCheck
from abtails.figures.theme import forest
from abtails.tables.fit import label


def calibration(check: FitCheck) -> Figure:
    """How many of each group's held-out results fell inside the 95% intervals that the model gave them."""
    names, coverage = [label(group) for group in check.groups], [group.coverage.times(100) for group in check.groups]
    return forest(names, {"Coverage": coverage}, xlabel="Results inside the predicted range (%)", reference=95)
