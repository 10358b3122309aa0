"""What a run has learnt, as models.json holds it."""

from dataclasses import dataclass

from abtails.decisions.rules import Rule
from abtails.form import Table
from abtails.model.comparisons import Comparisons
from abtails.model.effects import EffectModel
from abtails.withheld import Withheld


@dataclass(frozen=True)
class Scorer:
    """All that `score`, `plan` and `priors` need of a history.

    Attributes:
        rule: The release rule that the report recommends, or why it withheld every decision on the goal.
        metrics: All the history's metrics, and `obstacles` why some of them are not in the model.
        proxy: The first proxy, if one was named.
        percent: Whether effects are percent lifts.
        turned: The metrics for which a fall is good.
        answers: The `valid_prob` and the `idea` that a worksheet gave, by experiment and variant.
        past: The history's comparisons, or a sample of them; None without a model.
    """

    model: EffectModel | Withheld
    rule: Rule | Withheld
    metrics: list[str]
    obstacles: dict[str, Withheld]
    goal: str | None
    proxy: str | None
    percent: bool
    turned: list[str]
    answers: Table
    past: Comparisons | None
