# The glossary. `written` is a pattern for the ways in which Markdown prose writes the term.

Area:
  written: 'areas?'
  meaning: The team, or the part of the product, that an experiment belongs to.

Clearly:
  written: 'clearly'
  meaning: Used of a difference whose 95% interval does not include zero.

Gain:
  written: '(?<!expected )gains?'
  meaning: An improvement. On a metric where lower is better, a gain is a fall.

Goal:
  written: 'goal'
  meaning: The metric, or the weighted sum of metrics, by which this report judges launches.

Guardrail:
  written: 'guardrails?'
  meaning: A metric that a launch must not harm by more than an agreed amount, whatever it does for the goal.

Holdback:
  written: 'holdbacks?'
  meaning: An experiment that keeps some users on the old product, and so measures many launches together.

Likely effect:
  written: 'likely effects?|expected gains?'
  meaning: >-
    The model's best estimate of a true effect (the posterior mean). It is usually smaller than the measured lift. On
    the goal, it is also called the expected gain.

Non-inferiority test:
  written: 'non\\?-inferiority tests?'
  meaning: A test of a change that is wanted anyway, such as a rewrite, and only has to show that it does no harm.

Primary metric:
  written: 'primary metrics?'
  meaning: The metric on which a test was meant to be decided. Each test may have a different one.

Prior:
  written: 'priors?(?! to)'
  meaning: The distribution of effects that the model expects of an idea before seeing its test.

Proxy:
  written: 'prox(?:y|ies)'
  meaning: A metric that is faster or less noisy than the goal, and is used in its place.

Tail index:
  written: 'tail ind(?:ex|ices)'
  meaning: A measure of how rare very large effects are. The lower it is, the more a few ideas dominate.

True effect:
  written: 'true effects?'
  meaning: What a change really does, as a test with unlimited users would measure it.

Win:
  written: 'wins?'
  meaning: A statistically significant improvement, with a z-score above 1.96.

z-score:
  written: 'z\\?-scores?'
  meaning: A measured effect divided by its standard error.
