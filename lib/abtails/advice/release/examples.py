"""Past tests that show how a release rule decides."""

from dataclasses import dataclass

import numpy as np

from abtails.advice.release.policy import Policy
from abtails.advice.release.rules import GoalPosterior
from abtails.estimators.effects.comparisons import Comparisons


@dataclass(frozen=True)
class Example:
    """One variant, as it stood when it was decided on.

    Attributes:
        metric: The one that its team decides on today, with the `effect` and `z` that its test showed there.
        likely: Its likely effect on the goal, and `reach` the share of the company that it touches.
        guardrail: One whose measured harm `breached` it, or else the one with the most `risk`. None if there is none.
    """

    experiment: str
    variant: str
    ships: bool
    metric: str
    effect: float
    z: float
    control_share: float
    likely: float
    reach: float
    guardrail: str | None
    risk: float
    breached: bool


def find_examples(
    rule: Policy, comparisons: Comparisons, posterior: GoalPosterior, metrics: list[str]
) -> list[Example]:
    """A promising launch of middling worth, and the best-looking variant that is turned down for a reason that shows.

    `metrics` has the one on which each is decided today. Reruns and non-inferiority tests would need more explaining.
    """
    at = np.arange(len(comparisons)), [comparisons.metrics.index(metric) for metric in metrics]
    effect, z, ships = comparisons.effect[at], comparisons.z[at], rule.ships(comparisons, posterior)
    plain = np.isfinite(z) & ~comparisons.non_inferiority & (comparisons.about["idea"] == "").to_numpy()
    launches = np.flatnonzero(plain & ships & (z > 1))
    by_worth = launches[np.argsort(posterior.mean[launches])]
    worth_it = rule.gains_enough(posterior) & rule.covers_cost(posterior)
    refused = np.flatnonzero(plain & ~(worth_it & rule.meets_guardrails(posterior)))
    chosen = [*by_worth[launches.size // 2 :][:1], *refused[np.argsort(-z[refused])][:1]]

    found, about = [], comparisons.about
    for i in chosen:
        risks = {metric: float(each[i]) for metric, each in posterior.risk.items()}
        guardrail = max(risks, key=lambda metric: (posterior.breached[metric][i], risks[metric]), default=None)
        found.append(
            Example(
                experiment=about["experiment"][i],
                variant=about["variant"][i],
                ships=bool(ships[i]),
                metric=metrics[i],
                effect=float(effect[i]),
                z=float(z[i]),
                control_share=float(about["control_share"][i]),
                likely=float(posterior.mean[i]),
                reach=float(comparisons.reach[i]),
                guardrail=guardrail,
                risk=risks[guardrail] if guardrail else 0.0,
                breached=bool(guardrail and posterior.breached[guardrail][i]),
            )
        )
    return found
