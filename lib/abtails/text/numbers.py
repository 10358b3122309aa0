"""Numbers in words. Digits stop where the uncertainty starts, and what is unknown is a dash."""

import math
from dataclasses import dataclass

from abtails.arrays import Estimate

DASH = "–"


def number(value: float, digits: int = 2, *, place: int | None = None) -> str:
    """`value` to some significant digits, or rounded to the decimal `place` (−2 for hundredths).

    >>> number(1234.5), number(-0.0456, 1), number(1.234, place=-2)
    ('1,200', '−0.05', '1.23')
    """
    if math.isnan(value):
        return DASH
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    if place is None:
        place = _magnitude(float(f"{value:.{digits - 1}e}")) - digits + 1
    value = round(value, -place) + 0.0
    if value == 0:
        return f"{0:.{-place}f}" if -4 <= place < 0 else "0"
    if place < -7 or abs(value) >= 1e7:
        mantissa, exponent = f"{value:.{min(max(_magnitude(value) - place, 0), 5)}e}".split("e")
        return f"{mantissa}e{int(exponent)}".replace("-", "−")
    return f"{value:,.{max(-place, 0)}f}".replace("-", "−")


def count(value: float, noun: str, plural: str | None = None) -> str:
    """A whole number with its noun.

    >>> count(1, "test"), count(1200, "launch", "launches")
    ('1 test', '1,200 launches')
    """
    return f"{int(value):,} {noun if value == 1 else plural or noun + 's'}"


def percent(share: float) -> str:
    """A share as a percentage, which never rounds to 0% or 100% unless it is.

    >>> percent(0.25), percent(0.034), percent(0.9999)
    ('25%', '3.4%', 'over 99.9%')
    """
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    fine = 0 < abs(share) < 0.0995 or 0.99 < share < 1
    return DASH if math.isnan(share) else number(100 * share, place=-1 if fine else 0) + "%"


def chance(share: float) -> str:
    """A model's probability as a percentage, which is never certain."""
    return percent(share if math.isnan(share) else min(max(share, 1e-6), 1 - 1e-6))


def chances(gain: float, harm: float) -> str:
    """The chances of a gain, of no real effect and of harm, in whole percents. None is shown as certain."""
    if math.isnan(gain + harm):
        return DASH
    shares = gain, max(1 - gain - harm, 0.0), harm
    return " / ".join(">99%" if share >= 0.995 else f"{share:.0%}" for share in shares)


def p_value(p: float) -> str:
    """A p-value for a sentence.

    >>> p_value(0.0312), p_value(1e-9)
    ('p = 0.031', 'p < 0.001')
    """
    return "p < 0.001" if p < 0.001 else f"p = {number(p)}"


def with_error(value: float, error: float) -> str:
    """An estimate with its standard error in brackets, or alone where it has none.

    >>> with_error(1.0307, 0.181)
    '1.03 (0.18)'
    """
    if not error > 0:
        return number(value)
    place = _magnitude(error) - 1
    return f"{number(value, place=place)} ({number(error, place=place)})"


@dataclass(frozen=True)
class Units:
    """Writes quantities that share a suffix, such as a percent sign, after multiplying them by `factor`.

    >>> Units("M", 1e-6, prefix="€")(-2_500_000)
    '−€2.5M'
    """

    suffix: str = ""
    factor: float = 1.0
    prefix: str = ""

    def __call__(self, value: float, digits: int = 2) -> str:
        return self._marked(number(value * self.factor, digits), value)

    def cell(self, estimate: Estimate | None) -> str:
        """For a table: the `phrase`, or a dash."""
        return self.phrase(estimate) if estimate else DASH

    def point(self, estimate: Estimate) -> str:
        """The estimate alone, with the digits that it has in a `cell`."""
        return self.cell(estimate).partition(" ")[0]

    def margin(self, estimate: Estimate) -> str:
        """For a crowded table: `1.2 ± 0.4`."""
        e = estimate.times(self.factor)
        place = _magnitude((e.upper - e.mean) / 3) if e.upper > e.mean else None
        return f"{number(e.mean, place=place)} ± {number(e.upper - e.mean, place=place)}{self.suffix}"

    def axis(self, label: str) -> str:
        return f"{label} ({self.suffix})" if self.suffix else label

    def _marked(self, digits: str, value: float) -> str:
        size = digits.removeprefix("−")
        return digits.removesuffix(size) + self.prefix + size + self.suffix if math.isfinite(value) else digits

    def phrase(self, estimate: Estimate) -> str:
        """An estimate with its 95% interval: `1.2% (0.8% to 1.6%)`."""
        e = estimate.times(self.factor)
        gaps = [gap for gap in (e.mean - e.lower, e.upper - e.mean) if 0 < gap < math.inf]
        if not e.upper > e.lower:
            return self(estimate.mean)
        # One digit of the nearer end's distance, or two where that digit would be a 1. The last digit is then
        # at least a tenth of a standard error, which is twice the Monte Carlo error of a settled fit.
        # A far end may coarsen that, but never so much that the estimate itself is rounded away.
        coarse = min(max(gaps) / 20, max(abs(e.mean), max(gaps) / 1e5)) if gaps else 0
        place = _magnitude(max(min(gaps), coarse) / 2) if gaps else None

        def written(value: float) -> str:
            gap = abs(value - e.mean)
            own = max(place, _magnitude(gap) - 2) if place is not None and 0 < gap < math.inf else place
            # An interval that leaves out zero should not seem to reach it.
            if own is not None and e.sign and 10.0 ** (own - 2) <= abs(value) <= 10.0**own / 2:
                own = _magnitude(value)
            return self._marked(number(value, place=own), value)

        mean, lower, upper = map(written, (e.mean, e.lower, e.upper))
        ends = {
            (True, True): f"{lower} to {upper}",
            (True, False): f"{lower} or more",
            (False, True): f"{upper} or less",
        }.get((e.lower > -math.inf, e.upper < math.inf))
        return f"{mean} ({ends})" if ends else "cannot tell"


PLAIN = Units()
SHARE = Units("%", 100.0)


def _magnitude(value: float) -> int:
    return math.floor(math.log10(abs(value))) if value else 0
