"""The release study together with its repeats in worlds where the model is wrong."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from abtails.simulate.study import Analyst, Study, run_study
from abtails.simulate.world import World, misspecified

SIZES = (10, 20, 50, 100)


@dataclass(frozen=True)
class RuleContest:
    """The four release rules of Gazvoda and Katsimerou, scored on simulated experiments.

    Attributes:
        source: Whether the world came from the `parameters`, the joint fit of the `pair`, or the goal's `tails`.
        main: The study itself.
        scenarios: Its repeats, by the name of a wrong world or as `size_N` for another size of corpus.
        cap: No simulated true effect on the goal is larger in size.
        sequential: Whether each decision used only earlier experiments.
    """

    source: Literal["parameters", "pair", "tails"]
    main: Study
    scenarios: dict[str, Study]
    cap: float
    sequential: bool

    @property
    def best(self) -> str:
        return self.main.ranking[0]

    @property
    def verdict(self) -> Literal["leads", "close", "no_gain"]:
        """Whether the best rule clearly gains, and if so, whether it clearly leads the next."""
        if self.main.gain(self.best).sign <= 0:
            return "no_gain"
        return "leads" if self.main.gain(self.best, over=self.main.ranking[1]).sign > 0 else "close"

    @property
    def reversals(self) -> dict[str, list[tuple[str, str]]]:
        """For each scenario that clearly changes the ranking, the rules overtaken and those that overtake them."""
        return {name: pairs for name, other in self.scenarios.items() if (pairs := self.main.reversals(other))}


def run_scenarios(
    world: World, analyst: Analyst, *, corpora: int, size: int, rng: np.random.Generator, workers: int | None
) -> dict[str, Study]:
    """Repeat a study with one thing changed at a time, on the same random numbers."""
    cases = {name: (wrong, size) for name, wrong in misspecified(world).items()}
    cases |= {f"size_{other}": (world, other) for other in SIZES if other != size}
    seed = rng.integers(2**63)
    return {
        name: run_study(each, analyst, corpora=corpora, size=n, rng=np.random.default_rng(seed), workers=workers)
        for name, (each, n) in cases.items()
        if corpora
    }
