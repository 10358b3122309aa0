# The default report, on SIMULATED data: three years of tests at a subscription app for learning languages.
#
# Five teams ship by rules of their own, on launches that reach part of the users, while the goal is revenue after 120
# days. With no `data`, abtails simulates the history and prints the truth beside its estimates. `abtails init DATA`
# writes a file like this for your own.
simulate:
  company: true
  experiments: 300
goal: revenue_120d
goal_value: {per_year: 40000000, currency: €}
lower_is_better: [cancellations, crashes]
guardrails: {cancellations: 2, crashes: 3}  # The true harm that is tolerated, in percent.
holdbacks:
  Holdback of 2023 launches: {from: "2023-01-01", to: "2023-12-31", held_back: control}
tags: [built_with_ai]
offline_scores: [learner_model, style_checker]
labels:
  revenue_120d: 120-day revenue
  trial_starts: trial starts
  first_payments: first payments
  lessons_done: lessons done
  week2_retention: week-2 retention
  app_opens: app opens
seed: 1
