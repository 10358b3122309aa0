"""A measured figure beside its target, and the command line that prints a table of them."""

import math
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace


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

    def without_target(self) -> "Check":
        return replace(self, target="", met=None)


def main(studies: Mapping[str, Callable[[], Iterator[Check]]]) -> None:
    """Run the studies named on the command line, or all of them. Exits with 1 if any target is missed."""
    if unknown := set(sys.argv[1:]) - set(studies):
        sys.exit(f"There is no {min(unknown)!r}. Choose from: {' '.join(studies)}.")
    missed = 0
    for name in sys.argv[1:] or studies:
        print(f"\n{name}\n\n| Case | Figure | Measured | Target |\n|---|---|---|---|", flush=True)
        for check in studies[name]():
            missed += check.met is False
            flag = " **missed**" * (check.met is False)
            print(f"| {check.subject} | {check.figure} | {check.measured} | {check.target}{flag} |", flush=True)
    sys.exit(f"\nTargets missed: {missed}." if missed else 0)
