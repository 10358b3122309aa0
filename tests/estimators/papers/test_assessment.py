import pytest

from abtails import Estimate, TailFit
from abtails.advice.checks.pair import judge_proxy

FAT, THIN = (TailFit(500, "ok", alpha_interval=interval) for interval in ((1.0, 2.0), (4.0, 9.0)))
STRONG, WEAK, NONE = Estimate(0.8, 0.6, 0.9), Estimate(0.3, 0.1, 0.45), Estimate(0.0, -0.2, 0.2)


@pytest.mark.parametrize(
    ("correlations", "goal", "verdict"),
    [
        ([STRONG], FAT, "tracks"),
        ([WEAK], FAT, "weak"),
        ([NONE], FAT, "unrelated"),
        ([Estimate(-0.5, -0.7, -0.2)], FAT, "opposes"),
        ([STRONG], THIN, "tails_differ"),
        ([STRONG], TailFit(500, "no_signal"), "no_variation"),
        ([STRONG, NONE], FAT, "cannot_tell"),
        ([STRONG, WEAK], FAT, "cannot_tell"),
    ],
)
def test_a_verdict_is_what_holds_throughout(correlations, goal, verdict):
    assert judge_proxy(correlations, FAT, goal) == verdict
