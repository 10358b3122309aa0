"""The two papers' fits of one history. They describe it and reproduce the papers; no decision rests on them."""

from dataclasses import replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from abtails.analysis.audited import Audited
from abtails.analysis.parts import part
from abtails.arrays import Estimate
from abtails.audit.validity import trusted
from abtails.papers import proxy as joint
from abtails.papers import tails as fitting
from abtails.papers.areas import MOST_METRICS, AreaFits, fit_areas
from abtails.papers.assessment import Assessment, assess_proxy
from abtails.papers.description import MetricRows, Tails, describe_tails
from abtails.papers.engines import compare_engines
from abtails.papers.noise import Matching, MeasuredNoise, measured_noise, pair_up, pair_with_noise
from abtails.papers.planning import Reproduction, largest_supported, paper_figures
from abtails.papers.triage import Triage, assess_triage, score_columns
from abtails.reader import noise
from abtails.simulate.sensitivity import RuleContest, run_scenarios
from abtails.simulate.study import Analyst, run_study
from abtails.simulate.world import World
from abtails.withheld import Withheld

NO_GOAL = Withheld("This needs to know which metric is the goal.", "Name it with the parameter `goal`.")
_LARGEST_CORPUS = 100


class Described(Audited):
    """An audited history, with the papers' fits. Each multiplies standard errors by what A/A tests measured."""

    @part
    def tails(self) -> Tails:
        """Each metric's Student-t distribution of true effects, as Azevedo, Deng, Montiel Olea, Rao and Weyl fit it."""
        return describe_tails(self._by_metric, self.audit.error_factors.get(self.metrics[0]), self.rng("tail checks"))

    @part
    def area_tails(self) -> dict[str, AreaFits] | Withheld:
        """The same by area, for the first ten metrics."""
        lead = self._by_metric[self.metrics[0]]
        if not (lead.rows["area"] != "").any():
            return Withheld("The data names no areas.", "A column `area` would switch this on.")
        return lead.obstacle or {metric: fit_areas(self._by_metric[metric]) for metric in self.metrics[:MOST_METRICS]}

    @part
    def pair(self) -> Assessment | Withheld:
        """The joint fit of the first proxy and the goal, as Gazvoda and Katsimerou make it."""
        if len(self.metrics) == 1:
            return Withheld("The data has one metric.", "A second, named as `proxy`, would switch this on.")
        if self.goal is None or not self.proxies:
            return Withheld("This needs to know the goal and its proxy.", "Name them as `goal` and `proxy`.")
        params, names = self.params, (self.proxies[0], self.goal)
        proxy, goal = (self._by_metric[metric] for metric in names)
        if obstacle := goal.obstacle or proxy.obstacle:
            return obstacle
        matching = self.matching(*names)
        if matching.experiments < joint.MIN_EXPERIMENTS:
            return Withheld(
                f"This history cannot tell: the fit needs {joint.MIN_EXPERIMENTS} experiments with results on both "
                f"the proxy and the goal, and it has {matching.experiments}.",
                "",
            )
        found = assess_proxy(
            matching,
            params.priors.in_units(*joint.typical_sizes(matching.pairs)),
            {metric: self.tails.fits[metric] for metric in names},
            engine=params.engine,
            noise_range=params.noise_range,
            stretches=(max((1.0, *proxy.stretches)), max((1.0, *goal.stretches))),
            rng=self.rng("proxy", names[0]),
        )
        if params.compare_engines and found.parameters:
            return replace(found, agreement=compare_engines(found.pairs, found.priors, self.rng("engines")))
        return found

    @part
    def triage(self) -> Triage | Withheld:
        """Whether offline scores predict the online effect on the goal."""
        if not score_columns(self.audit.rows):
            return Withheld(
                "The data has no offline scores.",
                "Columns of offline t-statistics, named in `offline_scores`, would switch this on.",
            )
        if self.goal is None:
            return NO_GOAL
        goal = self._by_metric[self.goal]
        too_few = Withheld(
            "This history cannot tell: too few experiments have every offline score, or one score is constant or "
            "copies another.",
            "",
        )
        return goal.obstacle or assess_triage(trusted(goal.rows)) or too_few

    @part
    def study(self) -> RuleContest | Withheld:
        """Gazvoda and Katsimerou's study of four release rules, in the world that is set or else in the fitted one."""
        found, params = self._world(), self.params
        if isinstance(found, Withheld):
            return found
        source, world = found
        size = params.corpus_size or min(max(self.audit.rows["experiment"].nunique(), 2), _LARGEST_CORPUS)
        analyst = Analyst(params.priors.in_units(*world.typical_sizes()), params.sequential)
        main = run_study(
            world, analyst, corpora=params.corpora, size=size, rng=self.rng("study"), workers=params.workers
        )
        scenarios = run_scenarios(
            world, analyst, corpora=params.sensitivity_corpora, size=size, rng=self.rng("study"), workers=params.workers
        )
        return RuleContest(source, main, scenarios, world.cap, params.sequential)

    @part
    def reproduction(self) -> Reproduction | Withheld:
        """The planning figures of a published prior, recomputed. They owe nothing to the history."""
        if (paper := self.params.published.planning) is None:
            return Withheld("No published prior is given.", "Give one as `published.planning`.")
        return Reproduction(paper_figures(paper.prior, sigma=paper.sigma, users=paper.users), paper.figures)

    def measured_noise(self, metric: str) -> MeasuredNoise | None:
        """The measured correlation of a metric's noise with the goal's, if the parameters or the data give one."""
        if self.goal is None:
            return None
        return measured_noise(self.history.table, metric, self.goal, self.params.noise_for(metric), self._matrix)

    def matching(self, proxy: str, goal: str) -> Matching:
        """Two metrics' trusted results side by side, as the joint fit takes them."""
        found = pair_with_noise(self.history.table, proxy, goal, self.params.noise_for(proxy), self._matrix)
        return replace(found, pairs=found.pairs.with_errors_times(self._factor(proxy).mean, self._factor(goal).mean))

    @cached_property
    def _matrix(self) -> pd.DataFrame | None:
        return noise.read_matrix(self.params.noise_file) if self.params.noise_file else None

    def _factor(self, metric: str) -> Estimate:
        return self.audit.error_factors.get(metric, Estimate(1.0, 1.0, 1.0))

    @cached_property
    def _by_metric(self) -> dict[str, MetricRows]:
        rows, found = self.audit.rows, {}
        places = rows.groupby("metric").indices
        for metric in self.metrics:
            own, factor = rows.iloc[places.get(metric, np.arange(0))], self._factor(metric)
            stretches = tuple(end / factor.mean for end in (factor.lower, factor.upper) if end != factor.mean)
            found[metric] = MetricRows(
                own.assign(se=own["se"] * factor.mean), stretches, self.audit.obstacles.get(metric)
            )
        return found

    def _world(self) -> tuple[Literal["parameters", "pair", "tails"], World] | Withheld:
        if self.params.world:
            return "parameters", self.params.world.build()
        if self.goal is None:
            return NO_GOAL
        goal, fit = self._by_metric[self.goal], self.tails.fit
        if goal.obstacle or fit.prior is None:
            why = {
                "too_few": f"the goal has results in fewer than {fitting.MIN_EXPERIMENTS} experiments",
                "no_signal": "results on the goal vary no more than their noise explains",
            }.get(fit.status, "the fit of the goal's tails has no stable maximum")
            return goal.obstacle or Withheld(f"There is no fitted world to simulate, since {why}.", "")
        alone = pair_up(trusted(goal.rows), None, self.goal).pairs
        cap, pair = largest_supported(alone.goal, alone.goal_se, fit.prior), self.pair
        if isinstance(pair, Assessment) and pair.answer:
            return "pair", World.from_fit(pair.answer.equal_draws(2000), pair.pairs, cap)
        return "tails", World.from_fit(fit.prior, alone, cap)
