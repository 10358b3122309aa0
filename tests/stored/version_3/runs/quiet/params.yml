data: quiet.csv
columns:
  end_date: end_date
preset: null
control: []
lower_is_better:
- crashes
effect_scale: lift
effects_are: null
rates_are: null
cuped: null
confidence_level: 0.95
offline_scores: []
exclude_dates: []
holdbacks: {}
reach: null
split_check: auto
units_check: true
filters:
  preset: null
  since: null
  until: null
  keep: {}
  drop: {}
  drop_triggered: null
  min_traffic_share: null
  single_treatment: null
  min_days: null
  max_days: null
  min_users: null
  required_metrics: []
decimal: null
day_first: null
encoding: null
sheet: null
title: What our A/B tests show
source: null
labels: {}
goal: orders
proxy: null
guardrails:
  crashes: 3.0
additive: null
noise_correlation: null
noise_range:
- -0.3
- 0.0
- 0.3
- 0.6
- 0.9
complete_export: false
audit:
  worksheet: null
  largest: 100
  top_share: 0.02
  random: 100
  key_metrics: []
  weights: random
priors:
  scale_proxy: null
  scale_goal: null
  locations: estimate
  location_width: 1.0
  nu: null
  nu_floor: 0.3
  nu_mean: 10.0
engine: importance
compare_engines: false
corpora: 4
corpus_size: null
sensitivity_corpora: 0
sequential: false
world: null
ship_cost: 0.0
harm_margin: null
least_days: 7.0
goal_value: null
practice: null
rule: null
previous: null
seed: 1
workers: null
simulate:
  company: false
  experiments: 800
  variants: 1
  goal:
    location: -0.02
    scale: 0.1
    alpha: 1.8
    name: revenue
    se: 0.2
  proxy:
    name: conversion
    location: -0.01
    scale: 0.08
    se: 0.08
    true_corr: 0.8
    noise_corr: 0.5
  other_metrics: []
  areas:
  - name: Search
    size: 5.0
    effects: null
  - name: Checkout
    size: 3.0
    effects: null
  - name: Onboarding
    size: 2.0
    effects: null
  se_spread: 0.35
  fluke_share: 0.0
  flukes: null
  audited: false
  split_faults: 0.02
  missing_goal: 0.03
  offline_scores: 2
  offline_experiments: 150
published:
  planning: null
  release: {}
