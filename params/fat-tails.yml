# Every figure and table of the Supplementary Appendix to "A/B Testing with Fat Tails" (Azevedo, Deng,
# Montiel Olea, Rao and Weyl), on a SIMULATED history. Bing's own data is private.
title: "The fat-tails appendix, on a simulated history"
source: >-
  Session success follows the parameters that Azevedo, Deng, Montiel Olea, Rao and Weyl published for each of
  Bing's areas, and the other metrics follow their overall fit. The flukes and the offline scores are invented.

simulate:
  experiments: 1505
  # The published standard errors have a mean of 0.029 and a standard deviation of 0.013.
  goal: {name: session success, location: -0.00094648, scale: 0.00295552, alpha: 1.308969, se: 0.0265}
  se_spread: 0.43
  proxy: null
  other_metrics:
    - {name: SR1, location: -0.00094648, scale: 0.00295552, alpha: 1.308969, se: 0.0265}
    - {name: SR2, location: -0.00094648, scale: 0.00295552, alpha: 1.308969, se: 0.0265}
    - {name: LR1, location: -0.00094648, scale: 0.00295552, alpha: 1.308969, se: 0.0265}
  areas: # Table D.1
    - {name: Ux, size: 331, effects: {location: -0.000585, scale: 0.00259, alpha: 0.965}}
    - {name: Relevance, size: 1026, effects: {location: -0.00109, scale: 0.0044, alpha: 1.81}}
    - {name: Engagement, size: 93, effects: {location: 0.00167, scale: 0.0017, alpha: 1.02}}
  fluke_share: 0.05
  flukes: {scale: 0.15, alpha: normal}
  audited: true
  split_faults: 0
  missing_goal: 0
  offline_scores: 4
  offline_experiments: 60

# With this many flukes, the appendix's top 2% would not reach them all on the other metrics.
audit: {top_share: 0.1}

published:
  planning:
    location: -0.00094648
    scale: 0.00295552
    alpha: 1.308969
    users: 20000000
    # Not published: it is backed out from the bar to ship, so that row is no independent check.
    sigma: 98.2
    figures:
      bar_z: 0.472
      posterior_mean_at_2: 0.006
      posterior_mean_at_4: 0.066
      cost_for_significance: 0.0055
      value: 0.00239
      gain_from_10_percent_more_ideas: 0.0859
      gain_from_20_percent_more_ideas: 0.1705
      gain_from_10_percent_more_data: 0.0129
