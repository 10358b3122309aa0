import pytest

from abtails import Estimate, TailFit
from abtails.decisions.verdicts import judge_proxy

FAT, THIN = (TailFit(500, "ok", alpha_interval=interval) for interval in ((1.0, 2.0), (4.0, 9.0)))
STRONG, WEAK, NONE = Estimate(0.8, 0.6, 0.9), Estimate(0.3, 0.1, 0.45), Estimate(0.0, -0.2, 0.2)
HELPS, HURTS = Estimate(0.1, 0.05, 0.15), Estimate(-0.1, -0.3, 0.1)


@pytest.mark.parametrize(
    ("correlations", "goal", "benefit", "verdict"),
    [
        ([STRONG], FAT, HELPS, "tracks"),
        ([WEAK], FAT, HELPS, "weak"),
        ([NONE], FAT, HELPS, "unrelated"),
        ([Estimate(-0.5, -0.7, -0.2)], FAT, HELPS, "opposes"),
        ([STRONG], FAT, HURTS, "no_help"),
        ([STRONG], THIN, HELPS, "tails_differ"),
        ([STRONG], TailFit(500, "no_signal"), HELPS, "no_variation"),
        ([STRONG, NONE], FAT, None, "cannot_tell"),
        ([STRONG, WEAK], FAT, None, "cannot_tell"),
    ],
)
def test_a_verdict_is_what_holds_throughout(correlations, goal, benefit, verdict):
    assert judge_proxy(correlations, FAT, goal, benefit) == verdict
