# Upworthy's headline tests: clicks per impression.
#
# Download upworthy-archive-exploratory-packages-03.12.2020.csv from https://osf.io/jd64p into data/.
# Its other columns are ignored.
# Matias, Munger, Aubin Le Quere and Ebersole, "The Upworthy Research Archive",
# Scientific Data 8:195, 2021. Licensed under CC BY 4.0.
title: "What Upworthy's headline tests show"
source: >-
  The exploratory set of the Upworthy Research Archive (Matias, Munger, Aubin Le Quere and Ebersole, 2021; CC BY 4.0).
  No headline is marked as the control, so each is compared with the first one listed in its test.
data: data/upworthy-archive-exploratory-packages-03.12.2020.csv

columns:
  experiment: clickability_test_id
  date: created_at
  "n": impressions
  successes: clicks
  shipped: null  # The editors' choice, in `winner`, is not studied.

control: {otherwise: first}

labels: {metric: the click rate}

split_check: equal

# The publisher reports a fault in the randomisation between these dates. Some copies mark it in `problem`.
exclude_dates:
  - ["2013-06-25", "2014-01-10"]
