"""Histories in which each test has a primary metric of its own, and the goal is a weighted sum."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from types import ModuleType

import numpy as np
import pandas as pd

import abtails
from abtails import Analysis, Comparisons
from abtails.stored.fitted import read_new_tests
from validation.checks import Check
from validation.companies import HISTORIES, KEY
from validation.histories import repeat

FRESH, DRAWS = 1000, 100
ONE_OFFS = 1000
_TAG_HISTORIES = 200


def settings(world: ModuleType) -> dict[str, object]:
    guardrails = dict.fromkeys(world.GUARDRAILS, 2.0)
    return {"goal": world.VALUE, "lower_is_better": world.FALLING, "guardrails": guardrails, "columns": world.COLUMNS}


def analysed(arms: pd.DataFrame, world: ModuleType, **more: object) -> Analysis:
    """These exports are whole. If the audit doubts that, the user does as it asks, and sets `complete_export`."""
    analysis = abtails.analyse(arms, **settings(world) | more)
    return abtails.analyse(arms, **settings(world) | more, complete_export=True) if analysis.obstacle else analysis


def as_scored(analysis: Analysis, arms: pd.DataFrame) -> Comparisons:
    """New tests, read and screened against the history as `score` does it."""
    _, new = read_new_tests(analysis.scorer, analysis.params, arms)
    return Comparisons.from_rows(new.table[new.table["excluded_by"] == ""], analysis.comparisons.metrics)


def measures(world: ModuleType, rng: np.random.Generator) -> dict[str, float]:
    """Rules and errors are measured on fresh tests, with every result that each test measured."""
    seed = int(rng.integers(2**63))
    (arms, truth), (fresh_arms, fresh_truth) = world.simulate(seed), world.simulate(seed + 1, FRESH)
    analysis = analysed(arms, world)
    release, model, fresh = analysis.release, analysis.model, as_scored(analysis, fresh_arms)

    true = fresh_truth.set_index(KEY).loc[fresh.index]
    value, posterior = (true["value"] * true["reach"]).to_numpy(), release.rule.posterior(model, fresh, DRAWS)
    unguarded = analysed(arms, world, guardrails={})
    unguarded.model = model  # Guardrails have no part in the fit.
    free, free_posterior = unguarded.release, unguarded.release.rule.posterior(model, fresh, DRAWS)
    likely = model.mixtures(fresh, [world.GOAL], DRAWS)[world.GOAL].mean
    found = {
        "true_sum": fresh_truth[world.GOAL].sum(),
        "squared_error": np.mean((likely - true[world.GOAL]) ** 2),
        "house": value[true["launched"]].sum(),
        "model": value[release.model_rule.ships(fresh, posterior)].sum(),
        "advised": value[release.rule.ships(fresh, posterior)].sum(),
        "model, unguarded": value[free.model_rule.ships(fresh, free_posterior)].sum(),
        "advised, unguarded": value[free.rule.ships(fresh, free_posterior)].sum(),
        "doubted": analysis.params.complete_export,
        "switches": release.changes_rule,
        "agreement": release.agreement,
        "signal": analysis.fit_check.signal,
        "fails": analysis.fit_check.verdict == "fails",
        "converged": model.converged,
        "listed": len(analysis.worksheet) / len(analysis.comparisons),
    }
    live = truth.set_index(KEY).loc[analysis.comparisons[analysis.launches.launched].index]
    for name, metric in {"value": analysis.goal, **{part: part for part in world.VALUE}}.items():
        total, delivered = (live[name] * live["reach"]).sum(), analysis.impact.metrics[metric].total.delivered
        found |= {f"{name}: true": total, f"{name}: total": delivered.mean, f"{name}: covered": delivered.covers(total)}
    return found


def checks(name: str, world: ModuleType, found: pd.DataFrame) -> Iterator[Check]:
    released = pd.read_csv(Path(__file__).with_suffix(".csv"), comment="#")
    before = released[released["company"] == name].set_index("history").loc[found.index]
    same = np.isclose(found["true_sum"], before["true_sum"], atol=1e-4)
    yield Check(name, "histories that 0.3.0 was measured on", f"{same.sum()} of {same.size}", "all", bool(same.all()))
    figure = f"squared error of {world.GOAL}, over 0.3.0's"
    yield Check.paired(name, figure, found["squared_error"], before["squared_error"], high=0.62)
    for case, suffix in (name, ""), (f"{name}, with no guardrail", ", unguarded"):
        model, advised, house = found[f"model{suffix}"], found[f"advised{suffix}"], found["house"]
        yield Check.paired(case, "true value of the model's rule, over the house rule's", model, house, low=1.0)
        yield Check(case, "the same in the worst history", f"{(model / house).min():.2f}")
        yield Check.paired(case, "the same for the advised rule", advised, house)
        yield Check.share(case, "the advised rule is worse by over a tenth", (advised < 0.9 * house).mean(), high=0.05)
    yield Check.share(name, "the advice is to change the rule", found["switches"].mean())
    for part in ("value", *world.VALUE):
        yield Check.share(name, f"interval covers the total of {part}", found[f"{part}: covered"].mean(), low=0.9)
        means = f"{found[f'{part}: total'].mean():.1f}, {found[f'{part}: true'].mean():.1f}"
        yield Check(name, "its mean estimate, and the mean truth", means)
    yield Check.share(name, "today's rule agrees with the record", found["agreement"].mean(), low=0.85)
    yield Check.share(name, "the export is wrongly doubted", found["doubted"].mean())
    yield Check.share(name, "the goal shows a signal", found["signal"].mean())
    yield Check.share(name, "the check of fit fails", found["fails"].mean())
    yield Check.share(name, "the sampler converges", found["converged"].mean())
    yield Check.share(name, "variants on the worksheet", found["listed"].mean())


def _tagged(world: ModuleType, gap: float, rng: np.random.Generator) -> dict[str, float]:
    """The world's idle tag, with `gap` added to the goal's first part wherever the tag holds.

    A second tag is drawn to follow the area with the best ideas, and does nothing either.
    """
    arms, truth = world.simulate(int(rng.integers(2**63)))
    moved = arms[world.IDLE_TAG] & (arms["variant"] != "control") & (arms["metric"] == world.GOAL)
    arms.loc[moved, "mean"] *= 1 + gap / 100
    area = arms.groupby("experiment")["area"].first()
    follows = rng.random(len(area)) < np.where(area == truth.groupby("area")["value"].mean().idxmax(), 0.85, 0.15)
    arms["follows_area"] = arms["experiment"].map(pd.Series(follows, area.index))
    idle, follower = analysed(arms, world, tags=[world.IDLE_TAG, "follows_area"]).tags
    size = idle.gap.size.times(1 if idle.gap.ahead.lower() == "true" else -1) if idle.gap else None
    found = {"differ": idle.verdict == "differ", "follower differs": follower.verdict == "differ"}
    return found | {"gap": size.mean if size else np.nan, "covered": size.covers(gap) if size else np.nan}


def tag_checks(name: str, world: ModuleType) -> Iterator[Check]:
    for gap in (0.0, 1.0, 3.0):
        found = repeat(f"{name}, tagged", partial(_tagged, world, gap), _TAG_HISTORIES).astype(float)
        case = f"{name}, with a gap of {gap:g}%"
        yield Check.share(case, "the tag is called different", found["differ"].mean(), high=1.0 if gap else 0.05)
        yield Check(case, "its mean estimate", f"{found['gap'].mean():.2f} ± {found['gap'].sem():.2f}")
        yield Check.share(case, "its interval covers the gap", found["covered"].mean(), low=0.95)
        figure = "a tag that follows the best area is called different"
        yield Check.share(case, figure, found["follower differs"].mean(), high=0.05)


def with_one_offs(arms: pd.DataFrame, count: int, rng: np.random.Generator) -> pd.DataFrame:
    """With so many more metrics, each measured by one test and moved by none."""
    tests = arms.drop_duplicates(KEY).set_index("experiment")
    owners = pd.Series(rng.choice(tests.index.unique(), count), [f"one-off {k}" for k in range(count)])
    more = (
        owners.rename("experiment")
        .rename_axis("metric")
        .reset_index()
        .merge(tests.drop(columns="metric").reset_index())
    )
    return pd.concat([arms, more.assign(mean=rng.normal(10, 20 / np.sqrt(more["n"])), sd=20.0)], ignore_index=True)


def one_off_checks(name: str, world: ModuleType) -> Iterator[Check]:
    """The time from the export to the total, the rule and the table of experiments."""
    seconds, rng = np.zeros(2), np.random.default_rng(0)
    for seed in range(4):  # The first only warms up.
        plain = world.simulate(seed)[0]
        for at, arms in enumerate([plain, with_one_offs(plain, ONE_OFFS, rng)]):
            start, analysis = time.perf_counter(), abtails.analyse(arms, **settings(world))
            _ = analysis.impact, analysis.release, analysis.experiments
            seconds[at] += (time.perf_counter() - start) * bool(seed) / 3
    yield Check.ratio(name, f"seconds with {ONE_OFFS:,} one-off metrics, over none", seconds[1], seconds[0], high=2)


def study(name: str, world: ModuleType) -> Iterator[Check]:
    yield from checks(name, world, repeat(name, partial(measures, world), HISTORIES).astype(float))
    yield from tag_checks(name, world)
    yield from one_off_checks(name, world)
