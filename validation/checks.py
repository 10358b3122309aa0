"""A measured figure beside its target, and the command line that prints a table of them."""

import math
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import pandas as pd
from scipy import stats

# With few histories, a target is missed only if so poor a figure would be this rare where the target holds.
_BY_CHANCE = 0.01


@dataclass(frozen=True)
class Check:
    """`met` is None for a figure that has no target."""

    subject: str
    figure: str
    measured: str
    target: str = ""
    met: bool | None = None

    @classmethod
    def share(cls, subject: str, figure: str, value: float, low: float = 0.0, high: float = 1.0) -> "Check":
        bounds = {
            (True, True): f"{low:.0%} to {high:.0%}",
            (True, False): f"≥ {low:.0%}",
            (False, True): f"≤ {100 * high:g}%",
        }
        target = bounds.get((low > 0, high != 1), "")
        return cls(subject, figure, f"{value:.1%}", target, bool(low <= value <= high) if target else None)

    @classmethod
    def ratio(
        cls, subject: str, figure: str, value: float, base: float, low: float = -math.inf, high: float = math.inf
    ) -> "Check":
        """`value` over `base`. A NaN misses any target, and so does a `base` that is not positive."""
        bounds = {(True, True): f"{low:g} to {high:g}", (True, False): f"≥ {low:g}", (False, True): f"≤ {high:g}"}
        target = bounds.get((math.isfinite(low), math.isfinite(high)), "")
        ratio = value / base if base > 0 else math.nan
        measured = f"{ratio:.3f} ({value:.3g} against {base:.3g})"
        return cls(subject, figure, measured, target, bool(low <= ratio <= high) if target else None)

    @classmethod
    def paired(
        cls,
        subject: str,
        figure: str,
        values: pd.Series,
        bases: pd.Series | float,
        low: float = -math.inf,
        high: float = math.inf,
        *,
        few: bool = False,
    ) -> "Check":
        """The ratio of two means over the same histories, with its error. With `few`, the target allows for that."""
        bases = values * 0 + bases
        ratio = values.mean(skipna=False) / bases.mean()
        error = (values - ratio * bases).sem() / bases.mean()
        slack = few * error * stats.t.isf(_BY_CHANCE, len(values) - 1)
        exact = cls.ratio(subject, figure, ratio, 1.0, low, high)
        met = bool(low - slack <= ratio <= high + slack) if exact.target else None
        target = exact.target + f", within {slack:.3f}" * bool(few and exact.target)
        return cls(subject, figure, f"{ratio:.3f} ± {error:.3f}", target, met)

    @classmethod
    def count(cls, subject: str, figure: str, hits: pd.Series, share: float) -> "Check":
        """For few histories, each of which should be a hit with a chance of at least `share`."""
        least = int(stats.binom.ppf(_BY_CHANCE, len(hits), share))
        return cls(subject, figure, f"{hits.sum():.0f} of {len(hits)}", f"≥ {least}", bool(hits.sum() >= least))

    def without_target(self) -> "Check":
        return replace(self, target="", met=None)


Studies = Mapping[str, Callable[[], Iterator[Check]]]


def main(usual: Studies, on_request: Studies | None = None) -> None:
    """Run the studies named on the command line, or all the `usual` ones. Exits with 1 if any target is missed."""
    studies = {**usual, **(on_request or {})}
    if unknown := set(sys.argv[1:]) - set(studies):
        sys.exit(f"There is no {min(unknown)!r}. Choose from: {' '.join(studies)}.")
    missed = 0
    for name in sys.argv[1:] or usual:
        print(f"\n{name}\n\n| Case | Figure | Measured | Target |\n|---|---|---|---|", flush=True)
        for check in studies[name]():
            misses = check.met is not None and not check.met
            missed += misses
            flag = " **missed**" * misses
            print(f"| {check.subject} | {check.figure} | {check.measured} | {check.target}{flag} |", flush=True)
    sys.exit(f"\nTargets missed: {missed}." if missed else 0)
