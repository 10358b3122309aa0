# The study in "Beyond Correlation: A Bayesian Multilevel Model for Effective Proxy Metric Use in A/B Tests"
# (Gazvoda and Katsimerou), at full size. All of its data is SIMULATED.
title: "Beyond Correlation, reproduced"
source: >-
  The history is one corpus of 20 experiments from the model of Gazvoda and Katsimerou, and the release chapter
  repeats their whole study.

simulate:
  experiments: 20
  goal: {name: the goal, scale: 0.25, alpha: 10, se: 0.5}
  proxy: {name: the proxy, location: 0, scale: 1, se: 1, true_corr: -0.2, noise_corr: 0.9}
  se_spread: 0.2
  areas: []
  split_faults: 0
  missing_goal: 0
  offline_scores: 0

world: {scale_proxy: 1, scale_goal: 0.25, true_corr: -0.2, nu: 10, se_proxy: 1, se_goal: 0.5, se_spread: 0.2, noise_corr: 0.9}
corpora: 500
corpus_size: 20
sensitivity_corpora: 300
compare_engines: true

# The paper does not print the rates of its exponential priors; its tables barely depend on them.
priors: {scale_proxy: 1, scale_goal: 1, locations: zero, nu_floor: 1, nu_mean: 10}

published:
  release: # Tables 2 and 1
    proxy_significant: {release_rate: 0.13, cte: -80, type_s: 0.60}
    goal_significant: {release_rate: 0.08, cte: 220, type_s: 0.17}
    posterior_95: {release_rate: 0.02, cte: 95, type_s: 0.05}
    posterior_mean: {release_rate: 0.50, cte: 680, type_s: 0.29}
    observed: {mse: 0.27, mae: 0.41}
    posterior: {mse: 0.06, mae: 0.18}
