# The glossary. `written` is a pattern for the ways in which Markdown prose writes the term.

95% interval:
  written: '95\\?% intervals?'
  meaning: >-
    The range in which the true value probably lies. The wider it is, the less the history says. An effect is “clear”
    when its interval leaves out zero.

A/A test:
  written: 'A\\?/A tests?'
  meaning: >-
    An experiment whose arms are the same. Any effect that it measures is noise, so it shows whether the stated errors
    are honest.

Backtest:
  written: 'backtests?'
  meaning: >-
    A replay of the history in which each experiment is judged by a model that has not seen it.

Control:
  written: 'controls?'
  meaning: >-
    The arm of an experiment that keeps things as they were.

Experiment:
  written: 'experiments?'
  meaning: >-
    One A/B test: a control, and one or more variants that are compared with it.

Fat tails:
  written: 'fat(?: |\\?-)tail(?:s|ed)?'
  meaning: >-
    True effects are mostly tiny, but a rare one is many times the usual size. With thin tails, no idea stands far out
    from the rest.

Fluke:
  written: 'flukes?'
  meaning: >-
    A large measured effect that comes from a fault in the experiment, and not from the change being tested.

Goal:
  written: 'goal'
  meaning: >-
    The metric by which launches are judged.

Guardrail:
  written: 'guardrails?'
  meaning: >-
    A metric that a launch must not harm by more than an agreed amount, whatever it does for the goal.

Holdback:
  written: 'holdbacks?'
  meaning: >-
    An experiment that keeps some users away from many launches at once, and so measures what they delivered together.

Lift:
  written: 'lifts?'
  meaning: >-
    An effect as a percentage of the metric's level. Models and totals measure it against the mean of both arms;
    platforms measure it against the control. The two differ only for large effects.

Minimum detectable effect:
  written: '(?:minimum|smallest) detectable effects?'
  meaning: >-
    The smallest true effect that a test of a given size would usually find significant.

Noise correlation:
  written: 'noise correlations?'
  meaning: >-
    How far two metrics move together by chance, because the same users are behind both. It can make a metric look
    like a good proxy when it is not.

Non-inferiority test:
  written: 'non\\?-inferiority tests?'
  meaning: >-
    A test of a change that is wanted for other reasons, such as a rewrite, and only has to do no harm.

Offline score:
  written: 'offline scores?'
  meaning: >-
    A rating of an idea that is made before it is tested on users.

Posterior:
  written: 'posteriors?'
  meaning: >-
    What is known about a true effect once its measurement is weighed against the whole history. Its mean is the
    likely effect.

Prior:
  written: 'priors?(?! to)'
  meaning: >-
    The spread of true effects that the history leads one to expect of a new idea, before it is tested.

Proxy:
  written: 'prox(?:y|ies)'
  meaning: >-
    A metric that is quicker or less noisy than the goal, and is read in its place or beside it.

Reach:
  written: '(?<=its )reach'
  meaning: >-
    The share of a metric's company-wide total that a launch touches. A test on a random part of all users has a reach
    of 100%.

Result:
  written: 'results?'
  meaning: >-
    One variant's measured effect on one metric.

Sample-ratio check:
  written: 'sample\\?-ratio (?:check|mismatch)'
  meaning: >-
    A test of whether users were split between the arms as planned. A failure means that something other than the
    change sets the arms apart.

Shrinkage:
  written: 'shrinkage|shrunk|shrinking'
  meaning: >-
    Discounting a measured effect for its noise, by pulling it towards what is typical of the history. Noisy results
    are pulled furthest.

Significant:
  written: 'significant|significance'
  meaning: >-
    Too far from zero to be put down to noise alone, by the usual test at the 5% level. It does not mean large, or
    certain.

Standard error:
  written: 'standard errors?'
  meaning: >-
    The typical size of the noise in a measured effect.

Tail index:
  written: 'tail ind(?:ex|ices)'
  meaning: >-
    How rare very large true effects are; the lower it is, the more a few ideas matter. Below 3, many small tests tend
    to beat a few large ones. The papers call it α or ν.

True effect:
  written: 'true effects?'
  meaning: >-
    What a change really does: the effect that a test with endless users would measure.

Type S:
  written: 'Type S'
  meaning: >-
    An error of sign: launching a change as a gain when it really does harm.

Variant:
  written: 'variants?'
  meaning: >-
    One change that an experiment tests, compared with its control.

Winner's curse:
  written: 'winner\\?[''’]s curse'
  meaning: >-
    Results that are picked for looking good owe part of that to luck, so they deliver less than they measured.

z-score:
  written: 'z\\?-scores?'
  meaning: >-
    A measured effect divided by its standard error. Beyond 1.96 either way, it is significant.
