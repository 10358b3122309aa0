"""One history and its parameters, with each result computed on first use."""

import warnings
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from abtails.arrays import Estimate
from abtails.audit.findings import Audit, examine
from abtails.audit.screen import History, screen
from abtails.audit.split import Splits, summarise_splits
from abtails.audit.validity import KEY, Lasso, Review, choose, extended, fit_lasso, take_stock, trusted
from abtails.audit.worksheet import apply_worksheet
from abtails.decisions import views
from abtails.decisions.backtest import MIN_EXPERIMENTS, Backtest, backtest
from abtails.decisions.impact import TOO_MUCH_TO_ADD, Delivery, HoldbackCheck, Impact, check_holdbacks
from abtails.decisions.launches import Launches, Practice, find_launches, find_practice, shipping_record
from abtails.decisions.planning import Planning, plan_tests
from abtails.decisions.priors import Normals, fit_normals
from abtails.decisions.ranking import Ranking, rank
from abtails.decisions.release import MOST_COMPARISONS, Pace, Release, Scales, choose_rule, early_metrics
from abtails.decisions.rules import Rule
from abtails.decisions.scorer import NO_RESULT, Scorer, Terms, named_ideas
from abtails.decisions.sizing import Planner, largest_effects
from abtails.decisions.teams import Teams, compare_teams
from abtails.errors import InputError, ReportError, Withheld
from abtails.form import Table
from abtails.history import noise
from abtails.history.names import require_known
from abtails.history.pages import other_names
from abtails.history.read import read_results
from abtails.model.comparisons import Comparisons
from abtails.model.effects import UNSETTLED, EffectModel, Posterior
from abtails.model.fit import fit_model
from abtails.model.fitting import Fitting
from abtails.papers import proxy as joint
from abtails.papers import tails as fitting
from abtails.papers.assessment import Assessment, assess_proxy, compare_engines, fit_history
from abtails.papers.description import MOST_METRICS, AreaFits, MetricRows, Tails, describe_tails, fit_areas
from abtails.papers.pairs import Matching, MeasuredNoise, measured_noise, pair_up, pair_with_noise
from abtails.papers.planning import Reproduction, largest_supported, paper_figures
from abtails.papers.proxy import ProxyFit, typical_sizes
from abtails.papers.triage import Triage, assess_triage, score_columns
from abtails.parameters.data import AuditParameters
from abtails.parameters.load import validate
from abtails.parameters.model import Parameters
from abtails.parts import Parts, part
from abtails.simulate import company
from abtails.simulate.history import Recipe, audit_by_truth, simulate_with_truth
from abtails.simulate.study import Analyst, RuleContest, Study, World, run_scenarios, run_study

NO_GOAL = Withheld("This needs to know which metric is the goal.", "Name it with the parameter `goal`.")
_LARGEST_CORPUS = 100
_MOST_PAST = 3000


class Analysis(Parts):
    """One history and its parameters. Each part is computed on first use, and is a result or `Withheld`."""

    def __init__(self, params: Parameters, folder: Path | None = None, data: pd.DataFrame | None = None) -> None:
        super().__init__(params, folder)
        self._source = params.data if data is None else data

    @property
    def simulated(self) -> bool:
        return self._source is None

    @cached_property
    def recipe(self) -> Recipe | None:
        """The distributions that the history was simulated from. Real data and the company have none."""
        return self.params.simulate.build() if self.simulated and not self.params.simulate.company else None

    @property
    def truth(self) -> pd.DataFrame | None:
        """If simulated, the true effects by experiment and variant, with a column a metric, measured yet or not."""
        return self._simulation[1] if self.simulated else None

    @part
    def history(self) -> History:
        """Every comparison, with a filled-in worksheet applied. If simulated, its table has `true_effect`."""
        params = self.params
        history = (
            self._read_simulation() if self._source is None else screen(read_results(self._source, params), params)
        )
        if params.audit.worksheet:
            audited = apply_worksheet(history.table, params.audit.worksheet, other_names(self._source))
            history = replace(history, table=audited)
        table, used = history.table, history.table["excluded_by"] == ""
        known = list(table["metric"].unique())
        for key, names in params.named_metrics.items():
            require_known(key, names, known)
        if (goal := self._goal_among(known)) in params.guardrails:
            raise InputError(f"`guardrails` names the goal, {goal!r}; a guardrail is another metric to protect.")
        if not used.any():
            steps = history.funnel[["label", "rows"]].to_numpy()[:-1]
            raise InputError(f"No row is left to study. {'; '.join(f'{label}: {n:,}' for label, n in steps)}.")
        if self.simulated and params.simulate.audited:
            listed = choose(table[used], self._plan(known), self.rng("worksheet"))
            history = replace(history, table=audit_by_truth(table, listed))
        return history

    @cached_property
    def metrics(self) -> list[str]:
        """The goal, then its proxies, then the rest."""
        return self._in_order(list(self.history.table["metric"].unique()))

    @cached_property
    def goal(self) -> str | None:
        return self._goal_among(self.metrics)

    @cached_property
    def proxies(self) -> list[str]:
        proxy = self.recipe.proxy if self.recipe else None
        return self.params.proxies or ([proxy.name] if proxy and proxy.name != self._named_goal else [])

    @part
    def audit(self) -> Audit:
        """The rows in use with their weights, what stands in the way of advice, and the team's habits."""
        params = self.params
        return examine(
            self.history,
            self._plan(self.metrics),
            {metric: params.labels.get(metric, metric) for metric in self.metrics},
            [metric for metric in (self.goal, *self.proxies) if metric is not None],
            complete=params.complete_export,
            rng=self.rng("lasso"),
        )

    @cached_property
    def outliers(self) -> pd.DataFrame:
        """The results far beyond the rest of their metric's that nobody has audited, with the goal's first."""
        rows = self.audit.rows
        found = rows[rows["outlier"] & rows["valid_prob"].isna() & ~rows["metric"].isin(self.audit.obstacles)]
        found = found.sort_values("metric", key=lambda metric: metric.map(self.metrics.index), kind="stable")
        return found[[*KEY, "metric", "effect", "se", "control_share"]].reset_index(drop=True)

    @part
    def worksheet(self) -> Table:
        """The comparisons for a person to check, as `write_worksheet` takes them."""
        return choose(self.audit.rows, extended(self._plan(self.metrics), self.audit.metrics), self.rng("worksheet"))

    @cached_property
    def review(self) -> Review:
        """How much is in use, and how much of it a person has checked."""
        return take_stock(self.history.table, self.audit.rows, self.worksheet)

    @cached_property
    def splits(self) -> Splits:
        """Whether users were split as planned, and when they were not."""
        return summarise_splits(self.history.split)

    @part
    def lasso(self) -> Lasso | None:
        """Whether the size of an effect on the first metric predicts its audited validity, if enough were audited."""
        rows, lead = self.audit.rows, self.metrics[0]
        seen = rows[(rows["metric"] == lead) & rows["valid_prob"].notna()]
        if seen.empty:
            return None
        weighed_by = self.audit.metrics[lead].lasso
        return weighed_by or fit_lasso(seen["effect"].to_numpy(), seen["valid_prob"].to_numpy(), self.rng("lasso"))

    @property
    def _named_goal(self) -> str | None:
        if self.params.goal or not self.simulated:
            return self.params.goal
        return self.recipe.goal.name if self.recipe else company.GOAL

    def _goal_among(self, metrics: list[str]) -> str | None:
        return self._named_goal or (metrics[0] if len(metrics) == 1 and not self.proxies else None)

    def _in_order(self, metrics: list[str]) -> list[str]:
        return [metric for metric in dict.fromkeys([self._named_goal, *self.proxies, *metrics]) if metric is not None]

    def _plan(self, metrics: list[str]) -> AuditParameters:
        return self.params.audit.plan(self._in_order(metrics), self._named_goal)

    @cached_property
    def _simulation(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The export, and the truth under the signs that these parameters give its effects."""
        if self.recipe:
            export, truth = simulate_with_truth(self.recipe, self.rng("history"))
        else:
            export, truth = company.simulate_company(self.rng("history"), self.params.simulate.experiments)
            truth *= company.SIGNS
        return export, truth * [-1 if metric in self.params.lower_is_better else 1 for metric in truth]

    def _read_simulation(self) -> History:
        export, truth = self._simulation
        scores = self.recipe.offline_names if self.recipe else company.OFFLINE_SCORES
        known = {"offline_scores": scores, "effects_are": "pooled_percent" if self.recipe else None}
        hidden = export.columns.intersection(["true_effect", "fluke"])
        params = self.params.model_copy(update=known)
        history = screen(read_results(export.drop(columns=hidden), params), params)
        true = truth.melt(var_name="metric", value_name="true_effect", ignore_index=False)
        table = history.table.join(true.set_index("metric", append=True), on=[*KEY, "metric"])
        return replace(history, table=table.join(export.groupby(KEY)["fluke"].first(), on=KEY))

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

    @part
    def impact(self) -> Impact | Withheld:
        """What launches claimed and delivered, on every metric."""
        return self.obstacle or self._delivery.impact(additive=self._additive)

    @property
    def true_total(self) -> float | None:
        """In a simulated history, what the launches truly delivered on the goal."""
        if self.truth is None or self.obstacle:
            return None
        launched = pd.MultiIndex.from_frame(self.comparisons.about.loc[self._launches.launched, KEY])
        return float(self.truth[self.goal].reindex(launched).sum())

    @part
    def holdbacks(self) -> list[HoldbackCheck] | Withheld:
        """Each holdback beside the modelled total for its dates, on each metric, with the goal's first."""
        if self.obstacle or not self.params.holdbacks:
            return self.obstacle or []
        if self.comparisons.about["date"].isna().all():
            return Withheld("A holdback cannot be checked without the experiments' dates.", "Add a column `date`.")
        factors = {metric: self._factor(metric).mean for metric in self._model.metrics}
        return check_holdbacks(self.history.table, self.params.holdbacks, self._delivery, factors)

    @part
    def release(self) -> Release | Withheld:
        """The release rule to use, and what it gains over today's practice."""
        if self.obstacle:
            return self.obstacle
        return choose_rule(self._model, self._scales, self._practice, self._rule, self._pace, self._early)

    @part
    def backtest(self) -> Backtest | Withheld:
        """The model's rule and today's, replayed on the history with no trust in the model's account of it."""
        if isinstance(release := self.release, Withheld):
            return release
        proxy = next((metric for metric in self.proxies if metric in self._model.metrics), None)
        needed = [*self._model.blocks[0].metrics, *release.rule.guardrails, release.today_rule.metric]
        comparisons = self._scales.comparisons.on(list(dict.fromkeys([*needed, *release.today_rule.vetoes])))
        if (count := np.unique(comparisons.idea[np.isfinite(comparisons.effect[:, 0])]).size) < MIN_EXPERIMENTS:
            return Withheld(f"A replay needs the goal's result on {MIN_EXPERIMENTS} ideas, and there are {count}.", "")
        rng, noise = self.rng("backtest"), self._model.noise(comparisons.metrics)
        learnt = bool(self.noise.loc[comparisons.metrics[1:], self.goal].isna().any())
        return backtest(
            comparisons, partial(self.fit, rng=rng), release, noise, proxy=proxy, learnt_noise=learnt, rng=rng
        )

    @part
    def ranking(self) -> Ranking | Withheld:
        """The early metrics, by what deciding on each would gain, and the best weighted score of them."""
        if self.obstacle:
            return self.obstacle
        if not (early := self._early):
            return Withheld(
                "There is no usable metric that comes in before the goal.", "A second metric would switch this on."
            )
        return rank(self._model, self._scales, self._rule, self._pace, early, self.rng("composite"))

    @part
    def teams(self) -> Teams | Withheld:
        """Each area's record, and whether ideas are getting smaller."""
        if isinstance(self.impact, Withheld):
            return self.impact
        settled = self.comparisons[self.comparisons.settled]
        found = compare_teams(self._model, settled, self.impact, self._practice.rule.metric)
        nothing = Withheld(
            "The data has no areas, and no dates that span three months.",
            "A column `area` or `date` would switch this on.",
        )
        return found if found.teams or found.growth else nothing

    @cached_property
    def _delivery(self) -> Delivery:
        model, rival = self._model, None
        covariates = model.blocks[0].covariates
        if covariates.log_errors and covariates.days is None:
            rival = self.fit(self.comparisons, self.rng("rival"), errors=False, only_needed=True)
        return Delivery(model, rival, self.comparisons, self._posterior, self._launches, self.rng("impact"))

    @cached_property
    def _scales(self) -> Scales:
        at = self.comparisons.sample(MOST_COMPARISONS, self.rng("rules")) & self.comparisons.settled
        today = self._launches.launched[at]
        return Scales(self._model, self.comparisons[at], today, self._rule, self._pace, self.rng("scales"))

    @property
    def _rule(self) -> Rule:
        guardrails = {metric: harm for metric, harm in self.params.guardrails.items() if metric in self._model.metrics}
        return Rule(str(self.goal), self.params.ship_cost, guardrails)

    @property
    def _pace(self) -> Pace:
        return Pace.of(self.comparisons, additive=self._additive)

    @property
    def _additive(self) -> bool:
        if self.params.additive is not None:
            return self.params.additive
        total = self._posterior.mean[self._launches.launched & self.comparisons.settled, 0].sum()
        return not (self.history.percent and total > TOO_MUCH_TO_ADD)

    @property
    def _early(self) -> list[str]:
        early = early_metrics(self.comparisons, str(self.goal))
        return [metric for metric in self.comparisons.metrics if metric in early or metric in self.proxies]

    @property
    def _practice(self) -> Practice:
        assert isinstance(self.practice, Practice)
        return self.practice

    @property
    def _launches(self) -> Launches:
        assert isinstance(self.launches, Launches)
        return self.launches

    @part
    def planning(self) -> Planning | Withheld:
        """What tests on the goal can detect, what size is enough, and whether more ideas would beat bigger tests."""
        planner = self.obstacle or self.planner(str(self.goal))
        return planner if isinstance(planner, Withheld) else plan_tests(planner, self.params.ship_cost)

    @cached_property
    def priors(self) -> Normals | Withheld:
        """Each metric's normal prior, for a testing platform."""
        if isinstance(self.posterior, Withheld):
            return self.posterior
        if not self.history.percent:
            return Withheld(
                "A platform's prior is on the relative lift, and this history's effects are not known to be lifts.",
                "Give the arms' means with `effect_scale: lift`, or say what `effect` holds with `effects_are`.",
            )
        sought, guarded = [self.goal, *self.proxies], self.params.guardrails
        return fit_normals(*self._confirmed, turned=self._turned, sought=sought, guarded=guarded)

    def planner(self, metric: str, area: str | None = None) -> Planner | Withheld:
        """What sizes tests on one metric, as `abtails.plan` does."""
        if metric not in self.comparisons.metrics:
            return self.audit.obstacles.get(metric, NO_RESULT)
        return Planner.of(self._model, self._past, metric, self._caps[metric], area)

    @cached_property
    def scorer(self) -> Scorer:
        """What `models.json` stores, for `score`, `plan` and `priors`."""
        table, fitted = self.history.table, not isinstance(self.model, Withheld)
        answered = (table["valid_prob"].notna() | (table["idea"] != "")) & bool(self.params.audit.worksheet)
        release = self.release
        terms = Terms(
            metrics=self.metrics,
            obstacles=self.audit.obstacles,
            goal=self.goal,
            proxy=next(iter(self.proxies), None),
            rule=release if isinstance(release, Withheld) else replace(release.rule, guardrails=self.params.guardrails),
            percent=self.history.percent,
            turned=self._turned,
        )
        answers = table.loc[answered, [*KEY, "valid_prob", "idea"]].drop_duplicates(KEY, ignore_index=True)
        yardstick = self.history.yardstick
        if not fitted:
            return Scorer(terms, self.model, answers, None, {}, self.priors, yardstick)
        named = named_ideas(self.comparisons)
        return Scorer(terms, self.model, answers, self._past, self._caps, self.priors, yardstick, named)

    @cached_property
    def _confirmed(self) -> tuple[Comparisons, Posterior]:
        at = ~self.comparisons.unconfirmed
        return self.comparisons[at], self._posterior[at]

    @cached_property
    def _past(self) -> Comparisons:
        return self.comparisons[self.comparisons.sample(_MOST_PAST, self.rng("past")) & self.comparisons.settled]

    @cached_property
    def _caps(self) -> dict[str, float]:
        return largest_effects(*self._confirmed)

    @property
    def _turned(self) -> list[str]:
        table = self.history.table
        return sorted({*table.loc[table["sign"] < 0, "metric"].unique(), *self.params.lower_is_better})


def analyse(data: str | Path | pd.DataFrame | None = None, **params: Any) -> Analysis:
    """Analyse a file, a folder or a data frame, under a report's parameters. With no data, a history is simulated."""
    if isinstance(data, pd.DataFrame):
        return Analysis(validate(params), data=data)
    return Analysis(validate(params | {"data": data}))


def read_history(data: str | Path | pd.DataFrame, **params: Any) -> pd.DataFrame:
    """A row for each comparison and metric, with its `effect`, its `se` and any reason in `excluded_by`."""
    settings = validate(params)
    return screen(read_results(data, settings), settings).table


def fit_proxy(data: str | Path | pd.DataFrame, *, proxy: str, goal: str, **params: Any) -> ProxyFit:
    """Fit the joint model of a proxy and a goal. A fit that fails its diagnostics raises `ReportError`."""
    frame = data if isinstance(data, pd.DataFrame) else None
    checked = validate(params | {"proxy": proxy, "goal": goal} | ({"data": str(data)} if frame is None else {}))
    matching = Analysis(checked, data=frame).matching(checked.proxies[0], str(checked.goal))
    if matching.experiments < joint.MIN_EXPERIMENTS:
        raise InputError(
            f"{matching.experiments} experiments have both metrics; the fit needs {joint.MIN_EXPERIMENTS}."
        )
    if matching.source is None:
        raise InputError("The fit needs the noise correlation: give `noise_correlation`, or a column `noise_corr`.")
    priors = checked.priors.in_units(*typical_sizes(matching.pairs))
    fit = fit_history(matching.pairs, priors, np.random.default_rng(checked.seed), engine=checked.engine)
    if not fit.sound:
        raise ReportError(f"The fit failed its diagnostics: {fit.diagnostics}.")
    return fit


def simulate_release(*, corpus_size: int, **params: Any) -> Study:
    """Score the four release rules on corpora from `world`, which is by default the paper's."""
    checked = validate({"world": {}, "corpus_size": corpus_size} | params)
    if checked.world is None:
        raise InputError("`world` cannot be null here, since there is no history to fit.")
    world = checked.world.build()
    analyst = Analyst(checked.priors.in_units(*world.typical_sizes()), checked.sequential)
    rng = np.random.default_rng(checked.seed)
    return run_study(world, analyst, corpora=checked.corpora, size=corpus_size, rng=rng, workers=checked.workers)
