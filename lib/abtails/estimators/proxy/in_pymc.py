"""The joint model in PyMC: with the true effects integrated out, and as the paper writes it."""

import logging
import warnings
from typing import Any

import arviz as az
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph.op import Op

from abtails.arrays import Floats
from abtails.estimators.proxy.importance import Hyperpriors, ProxyFit, log_likelihood_and_gradient
from abtails.estimators.proxy.marginal2d import PARAMETERS
from abtails.estimators.proxy.pairs import Pairs

CHAINS = 4


class _Likelihood(Op):  # type: ignore[misc]
    """The marginal log-likelihood and its gradient, as functions of the priors' normal scores."""

    itypes = (pt.dvector,)
    otypes = (pt.dscalar, pt.dvector)

    def __init__(self, pairs: Pairs, priors: Hyperpriors) -> None:
        self.pairs, self.priors = pairs, priors

    def perform(self, _node: Any, inputs: list[Floats], outputs: list[list[Any]]) -> None:
        value, gradient = log_likelihood_and_gradient(self.pairs, self.priors, np.clip(inputs[0], -40, 40)[None])
        outputs[0][0], outputs[1][0] = np.asarray(value[0]), gradient[0]

    def grad(self, inputs: list[Any], output_gradients: list[Any]) -> list[Any]:
        return [output_gradients[0] * self(*inputs)[1]]


def fit_nuts(
    pairs: Pairs, priors: Hyperpriors, rng: np.random.Generator, *, inflation: float = 1.0, draws: int = 1000
) -> ProxyFit:
    """Sample the marginal posterior with NUTS, with the log-likelihood divided by `inflation`."""
    with pm.Model() as model:
        scores = pm.Normal("scores", shape=len(priors.free))
        pm.Potential("likelihood", _Likelihood(pairs, priors)(scores)[0] / inflation)
    trace = sample(model, rng, draws=draws, target_accept=0.9)
    values = priors.from_scores(trace.posterior["scores"].to_numpy().reshape(CHAINS * draws, -1))
    like = trace.posterior["scores"].sum("scores_dim_0")
    for k in priors.free:
        trace.posterior[PARAMETERS[k]] = like.copy(data=values[:, k].reshape(CHAINS, draws))
    diagnostics = diagnose(trace, [PARAMETERS[k] for k in priors.free])
    return ProxyFit(
        values, np.full(len(values), 1 / len(values)), "nuts", is_sound(diagnostics), diagnostics, trace=trace
    )


def latent_model(pairs: Pairs, priors: Hyperpriors) -> Any:
    """The paper's model, with a latent pair of true effects for each experiment, in non-centred form.

    It needs both metrics observed. Its data containers are `effect`, `se` and `noise_corr`, and the goal's
    true effects are `goal`.
    """
    with pm.Model() as model:
        effect = pm.Data("effect", np.array([pairs.proxy, pairs.goal]))
        se = pm.Data("se", np.array([pairs.proxy_se, pairs.goal_se]))
        noise_corr = pm.Data("noise_corr", pairs.noise_corr)
        scale_proxy = pm.Exponential("scale_proxy", scale=priors.scale_mean[0])
        scale_goal = pm.Exponential("scale_goal", scale=priors.scale_mean[1])
        corr = pm.Uniform("true_corr", -1, 1)
        nu = priors.nu or pm.Deterministic("nu", priors.nu_floor + pm.Exponential("nu_excess", scale=priors.nu_mean))
        location = [0.0, 0.0]
        if priors.location_sd is not None:
            location = [pm.Normal(name, 0, sd) for name, sd in zip(PARAMETERS[4:], priors.location_sd, strict=True)]
        z = pm.Normal("z", shape=(2, len(pairs)))
        if priors.nu != np.inf:
            z = z / pt.sqrt(pm.Gamma("lambda", nu / 2, nu / 2, shape=len(pairs)))
        proxy = location[0] + scale_proxy * z[0]
        goal = pm.Deterministic("goal", location[1] + scale_goal * (corr * z[0] + pt.sqrt(1 - corr**2) * z[1]))
        pm.Normal("seen_proxy", proxy, se[0], observed=effect[0])
        carried = noise_corr * se[1] * (effect[0] - proxy) / se[0]
        pm.Normal("seen_goal", goal + carried, se[1] * pt.sqrt(1 - noise_corr**2), observed=effect[1])
    return model


def compare_with_latent(
    fit: ProxyFit, pairs: Pairs, priors: Hyperpriors, rng: np.random.Generator, *, draws: int
) -> dict[str, float]:
    """The latent model's diagnostics, and its largest disagreements with `fit` on any goal effect: in the
    chance that it is positive, and in its mean, in posterior standard deviations."""
    trace = sample(latent_model(pairs, priors), rng, draws=draws, target_accept=0.95)
    goal, ours = trace.posterior["goal"].to_numpy().reshape(-1, len(pairs)), fit.posterior(pairs)
    return diagnose(trace, [*PARAMETERS[:3], "goal"]) | {
        "prob_positive_gap": float(np.abs((goal > 0).mean(axis=0) - ours.goal_prob_positive).max()),
        "mean_gap": float((np.abs(goal.mean(axis=0) - ours.goal_mean) / goal.std(axis=0)).max()),
    }


def sample(model: Any, rng: np.random.Generator, *, draws: int, target_accept: float) -> Any:
    """Run PyMC's own NUTS quietly, so that one seed gives one result; `diagnose` judges the outcome."""
    logging.getLogger("pymc").setLevel(logging.CRITICAL)
    with warnings.catch_warnings(action="ignore"), pytensor.config.change_flags(numba__fastmath=False):
        return pm.sample(
            draws,
            chains=CHAINS,
            cores=1,
            model=model,
            nuts_sampler="pymc",
            target_accept=target_accept,
            random_seed=rng,
            progressbar=False,
            compute_convergence_checks=False,
        )


def diagnose(trace: Any, names: list[str]) -> dict[str, float]:
    """The worst R-hat and bulk effective sample size among the named variables, and the divergences."""
    rhat, ess = az.rhat(trace, var_names=names), az.ess(trace, var_names=names)
    diverging = trace.sample_stats["diverging"]
    return {
        "ess": min(float(ess[name].min()) for name in names),
        "rhat": max(float(rhat[name].max()) for name in names),
        "divergences": int(diverging.sum()),
        "draws": diverging.size,
    }


def is_sound(diagnostics: dict[str, float]) -> bool:
    few_divergences = diagnostics["divergences"] <= 0.002 * diagnostics["draws"]
    return diagnostics["rhat"] <= 1.01 and diagnostics["ess"] >= 400 and few_divergences
