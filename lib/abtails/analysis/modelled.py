"""The analysis's one model, and the one posterior that each comparison has under it."""

import warnings
from functools import cached_property

import numpy as np
import pandas as pd

from abtails.analysis.described import NO_GOAL, Described
from abtails.analysis.parts import part
from abtails.audit.validity import KEY, trusted
from abtails.decisions import views
from abtails.decisions.launches import Launches, find_launches
from abtails.decisions.practice import Practice, find_practice, shipping_record
from abtails.model.comparisons import Comparisons
from abtails.model.effects import UNSETTLED, EffectModel, Posterior
from abtails.model.fit import fit_model
from abtails.model.fitting import Fitting
from abtails.papers.noise import MeasuredNoise
from abtails.withheld import Withheld


class Modelled(Described):
    """An audited history, with the model of all its metrics. One that the audit withholds is not in the model."""

    @cached_property
    def comparisons(self) -> Comparisons:
        """The trusted results, with the goal first."""
        rows = trusted(self.audit.rows)
        usable = set(rows["metric"].unique()) - set(self.audit.obstacles)
        return Comparisons.from_rows(rows, [metric for metric in self.metrics if metric in usable])

    @cached_property
    def obstacle(self) -> Withheld | None:
        """What stands in the way of every decision on the goal, if anything does."""
        if self.goal is None:
            return NO_GOAL
        if self.goal in self.comparisons.metrics:
            if np.isfinite(self.comparisons.effect[self.comparisons.settled, 0]).any():
                return None
            return Withheld("No test with a result on the goal has finished.", "Add finished tests to the data.")
        none_left = Withheld("No result on the goal is left once the filters and the audit are applied.", "")
        return self.audit.obstacles.get(self.goal, none_left)

    @part
    def model(self) -> EffectModel | Withheld:
        """The distribution of true effects on all the metrics."""
        if not self.comparisons.metrics:
            return next(iter(self.audit.obstacles.values()), Withheld("The audit found every result invalid.", ""))
        model = self.fit(self.comparisons, self.rng("model"))
        if not model.converged:
            warnings.warn(UNSETTLED, RuntimeWarning, stacklevel=4)
        return model

    @part
    def posterior(self) -> Posterior | Withheld:
        """Each of `comparisons`' true effects. Every file, table and rule takes them from here."""
        return self.model if isinstance(self.model, Withheld) else self.model.posterior(self.comparisons)

    @cached_property
    def practice(self) -> Practice | Withheld:
        """How launches are chosen today."""
        usual = next((metric for metric in (*self.proxies, self.goal) if metric in self.comparisons.metrics), "")
        return self.obstacle or find_practice(self.comparisons, shipping_record(self.history.table), usual)

    @cached_property
    def launches(self) -> Launches | Withheld:
        """Which of `comparisons` count as launches."""
        if isinstance(self.practice, Withheld):
            return self.practice
        return find_launches(self.history, self.comparisons, self.practice, self._posterior.mean[:, 0])

    @cached_property
    def noise(self) -> pd.DataFrame:
        """The measured correlations of the noise, signed as the effects are. The model learns those that are NaN."""
        metrics = self.comparisons.metrics
        noise = (pd.DataFrame() if self._matrix is None else self._matrix).reindex(index=metrics, columns=metrics)
        sign = self.audit.rows.groupby("metric")["sign"].first()[metrics].to_numpy(float)
        noise = noise.astype(float) * np.outer(sign, sign)
        for metric, measured in self._measured_noise.items():
            # The A/A tests are in the model already.
            if measured.source != "aa":
                noise.loc[metric, self.goal] = noise.loc[self.goal, metric] = measured.typical.mean
        return noise.mask(np.eye(len(metrics), dtype=bool))

    @cached_property
    def fitting(self) -> Fitting | Withheld:
        """What the model saw, what it was told, and how its sampler did."""
        return self.model if isinstance(self.model, Withheld) else Fitting.of(self.model, self.noise)

    def fit(
        self, comparisons: Comparisons, rng: np.random.Generator, *, errors: bool = True, only_needed: bool = False
    ) -> EffectModel:
        """Fit the model to some of `comparisons`, as to all of them. It never sees an unconfirmed outlier."""
        comparisons = comparisons[~comparisons.unconfirmed]
        table = trusted(self.history.table)
        tests = table[table["excluded_by"] == "aa_test"]
        if len(tests):
            comparisons = comparisons.joined(Comparisons.from_rows(tests, comparisons.metrics))
        drivers = [] if isinstance(self.practice, Withheld) else self.practice.drivers
        needed = [*drivers, *self.params.guardrails, *self.proxies]
        # Unless durations undo it, the final error of a test that stopped early would tell the prior how it ended.
        errors &= self.audit.stopping.verdict == "fewer_days" or not self.audit.stopped_early
        doubted = self.audit.aa.doubted
        return fit_model(
            comparisons, rng, noise=self.noise, doubted=doubted, needed=needed, errors=errors, only_needed=only_needed
        )

    @cached_property
    def experiments_unfitted(self) -> pd.DataFrame:
        """The rows of `experiments.csv`, before any model is fitted."""
        table = self.history.table.assign(weight=self.audit.rows["weight"]).fillna({"weight": 0.0})
        for metric, measured in self._measured_noise.items():
            at = table["metric"] == metric
            table.loc[at, "noise_corr"] = measured.by_comparison.reindex(
                pd.MultiIndex.from_frame(table.loc[at, KEY])
            ).to_numpy()
        return views.with_status(table).reindex(columns=views.EXPERIMENT_COLUMNS)

    @cached_property
    def experiments(self) -> pd.DataFrame:
        """`experiments.csv`: every result with its posterior, and a row for each goal that is not in yet."""
        if isinstance(self.posterior, Withheld):
            return self.experiments_unfitted
        goal = None if self.obstacle else self.goal
        table = views.with_posteriors(self.experiments_unfitted, self.comparisons, self.posterior, goal)
        if isinstance(self.launches, Withheld):
            return table
        launched = pd.MultiIndex.from_frame(self.comparisons.about.loc[self.launches.launched, KEY])
        return table.assign(launched=pd.MultiIndex.from_frame(table[KEY]).isin(launched))

    @property
    def impact_table(self) -> pd.DataFrame | Withheld:
        """`impact.csv`: the goal's rows of `experiments` that have a posterior."""
        return self.obstacle or views.impact_table(self.experiments, str(self.goal))

    @property
    def proxy_table(self) -> pd.DataFrame | Withheld:
        """`proxy.csv`: each comparison's posterior on the goal and on the first proxy."""
        return self.obstacle or views.proxy_table(self.comparisons, self._posterior, next(iter(self.proxies), None))

    @cached_property
    def _measured_noise(self) -> dict[str, MeasuredNoise]:
        known = [] if self.obstacle else [metric for metric in self.proxies if metric in self.comparisons.metrics]
        return {metric: measured for metric in known if (measured := self.measured_noise(metric))}

    @property
    def _model(self) -> EffectModel:
        """The model, for a part that has already found no `obstacle`."""
        assert isinstance(self.model, EffectModel)
        return self.model

    @property
    def _posterior(self) -> Posterior:
        assert isinstance(self.posterior, Posterior)
        return self.posterior
