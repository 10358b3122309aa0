import math

import pytest

from abtails import Estimate
from abtails.text.numbers import PLAIN, SHARE, chance, number, percent, with_error


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (number(0.0996), "0.10"),
        (number(-12345.6), "−12,000"),
        (number(1.234e-8), "1.2e−8"),
        (number(math.nan), "–"),
        (percent(0.9999), "over 99.9%"),
        (chance(1.0), "over 99.9%"),
        (chance(math.nan), "–"),
        (PLAIN.cell(Estimate(13.0, 0.3, 21.0)), "13 (0.3 to 21)"),
        (PLAIN.cell(Estimate(13.0, -0.3, 21.0)), "13 (0 to 21)"),
        (PLAIN.point(Estimate(0.092, -0.08, 0.45)), "0.09"),
        (PLAIN.point(Estimate(0.092, -0.18, 0.45)), "0.1"),
        (with_error(1.0307634, 0.18131), "1.03 (0.18)"),
        (PLAIN.cell(Estimate(1.0307, 0.712, 1.469)), "1.0 (0.7 to 1.5)"),
        (PLAIN.cell(Estimate(5.2, 2.1, math.inf)), "5 (2 or more)"),
        (SHARE.phrase(Estimate(0.5812, 0.42, 0.71)), "58% (42% to 71%)"),
    ],
)
def test_digits_stop_where_the_uncertainty_starts(written, expected):
    assert written == expected
