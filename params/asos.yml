# 78 experiments from ASOS.com, on four anonymous metrics.
#
# Download asos_digital_experiments_dataset.csv from https://osf.io/64jsb into data/.
# Liu, Cardoso, Couturier and McCoy, "Datasets for Online Controlled Experiments",
# NeurIPS Datasets and Benchmarks 2021. Licensed under CC BY 4.0.
title: "What 78 experiments at ASOS show"
source: >-
  The ASOS Digital Experiments Dataset (Liu, Cardoso, Couturier and McCoy, 2021; CC BY 4.0).
  The set is not representative of ASOS's business, and no conclusion about that business should be drawn from it.
data: data/asos_digital_experiments_dataset.csv

columns:
  experiment: experiment_id
  variant: variant_id
  metric: metric_id
  snapshot: time_since_start
  days: time_since_start
  control_n: count_c
  control_mean: mean_c
  control_variance: variance_c
  treatment_n: count_t
  treatment_mean: mean_t
  treatment_variance: variance_t

proxy: "1"
goal: "4"
# An assumption, since the metrics are anonymous: metric 4 is zero for every user whose metric 1 is zero.
noise_correlation: nested

# The planned splits are not given, and some are unequal by design.
split_check: none
