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

Area:
  written: 'areas?'
  meaning: >-
    The team, or the part of the product, that an experiment belongs to.

Backtest:
  written: 'backtests?'
  meaning: >-
    A replay of the history in which each experiment is judged by a model that has not seen it.

Bar:
  written: 'bars?(?= to ship| is company| on its|, as a)|(?<=raise the )bar|(?<=best )bar'
  meaning: >-
    The least that a result, or a likely effect, must be for a variant to ship.

Break-even cost:
  written: 'break\\?-even cost'
  meaning: >-
    The most that one more idea may cost before testing it stops paying.

Burst:
  written: 'bursts?'
  meaning: >-
    The part of an effect that dies away, as when users try a feature because it is new.

Claimed:
  written: 'claimed'
  meaning: >-
    What launches' own tests measured, added up with their luck.

Control:
  written: 'controls?'
  meaning: >-
    The arm of an experiment that keeps things as they were.

Correlation:
  written: '(?<!noise )correlations?'
  meaning: >-
    How closely two things move together, from −1 to 1. At 0, one says nothing of the other.

Coverage:
  written: 'coverage'
  meaning: >-
    The share of 95% intervals that really hold what they are about. It should be near 95%.

CUPED:
  written: 'CUPED'
  meaning: >-
    A way to cut a test's noise, by allowing for what each user did before it began.

Delivered:
  written: 'delivered'
  meaning: >-
    What launches truly did, as the model and any holdback estimate it.

Early stopping:
  written: 'early stopping|stopped early'
  meaning: >-
    Ending a test because of what it has shown so far. A win that is caught on a lucky day looks larger than it is.

Effective sample size:
  written: 'effective sample size'
  meaning: >-
    How many independent draws the model's sampler is worth. A hundred or more is enough for these figures.

Expected gain:
  written: 'expected gains?'
  meaning: >-
    A variant's likely effect on the goal, for the users whom it reaches. The release rule decides on this number.

Experiment:
  written: 'experiments?'
  meaning: >-
    One A/B test: a control, and one or more variants that are compared with it.

False win:
  written: 'false wins?'
  meaning: >-
    A significant gain in a test whose true effect is no gain.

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
    A metric that a launch must not harm by more than an agreed tolerance, whatever it does for the goal. A variant
    fails it if its measured harm is past the tolerance and significant, or if true harm past it is too likely.

Holdback:
  written: 'holdbacks?'
  meaning: >-
    An experiment that keeps some users away from one or many launches, and so measures what they delivered together.

Importance sampling:
  written: 'importance sampling|Pareto k'
  meaning: >-
    A quick way to fit a model, by weighting random draws. It can be trusted where its Pareto k is under 0.7.

LASSO:
  written: 'LASSO'
  meaning: >-
    A regression that keeps only the terms that clearly help it to predict.

Launch:
  written: 'launch(?:es)?'
  meaning: >-
    A variant that was shipped to users after its test.

Least squares:
  written: 'least squares|regression'
  meaning: >-
    The straight line that comes closest to some points.

Lift:
  written: 'lifts?'
  meaning: >-
    An effect as a percentage of the metric's level. Models and totals measure it against the mean of both arms;
    platforms measure it against the control. The two differ only for large effects.

Likelihood:
  written: 'likelihood'
  meaning: >-
    How well a model's settings would have predicted the data. A fit chooses the settings with the most.

Likely effect:
  written: 'likely (?:true )?effects?'
  meaning: >-
    The best estimate of a true effect, from all of a test's metrics and from what the history says of results like it.
    It is usually smaller than the lift on a dashboard.

Log score:
  written: 'log (?:score|density)'
  meaning: >-
    A measure of predictions that rewards being both sharp and right. Higher is better.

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

p-value:
  written: 'p\\?-values?|p(?= [=<] 0)'
  meaning: >-
    The chance that noise alone would give a pattern as strong. The smaller it is, the harder the pattern is to put down
    to luck.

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

Q-Q plot:
  written: 'Q\\?-Q plot'
  meaning: >-
    Sorted results against those that a model expects. They lie on a straight line if it is right.

R-hat:
  written: 'R\\?-hat'
  meaning: >-
    Whether the model's sampler gives the same answer from different starts. It should be under 1.1.

Ramp-up:
  written: 'ramp\\?-ups?'
  meaning: >-
    A test that gives a variant few users at first, and more later.

Reach:
  written: '(?<=its )reach'
  meaning: >-
    The share of a metric's company-wide total that a launch touches. A test on a random part of all users has a reach
    of 100%.

Release rule:
  written: 'release rules?'
  meaning: >-
    A fixed way to decide, from a test's results, whether a variant ships.

Replay:
  written: 'replay'
  meaning: >-
    Deciding on past tests again, as if they were new, to see what a rule would have done.

Residual:
  written: 'residuals?'
  meaning: >-
    What is left of a result once its true effect is taken away, in standard errors.

Result:
  written: 'results?'
  meaning: >-
    One variant's measured effect on one metric.

Sample-ratio check:
  written: 'sample\\?-ratio (?:check|mismatch)'
  meaning: >-
    A test of whether users were split between the arms as planned. A failure means that something other than the
    change sets the arms apart.

Sandwich error:
  written: 'sandwich standard errors?'
  meaning: >-
    A standard error that still holds if the model is a little wrong, or results are related.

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

Snapshot:
  written: 'snapshots?'
  meaning: >-
    A test's results part of the way through, on all its users so far.

Standard error:
  written: 'standard errors?'
  meaning: >-
    The typical size of the noise in a measured effect.

Student-t:
  written: 'Student\\?-t'
  meaning: >-
    A bell-shaped distribution whose tails can be fat. Its tail index says how fat.

Tail index:
  written: 'tail ind(?:ex|ices)'
  meaning: >-
    How rare very large true effects are; the lower it is, the more a few ideas matter. Below 3, the tails are called
    fat. The papers call it α or ν.

True effect:
  written: 'true effects?'
  meaning: >-
    What a change really does: the effect that a test with endless users would measure.

Type S:
  written: 'Type S'
  meaning: >-
    An error of sign: launching a change as a gain when it really does harm.

Validity:
  written: 'validity'
  meaning: >-
    The chance that a test was run soundly, as the person who checked it judged.

Variant:
  written: 'variants?'
  meaning: >-
    One change that an experiment tests, compared with its control.

Veto:
  written: 'veto(?:es)?'
  meaning: >-
    A metric on which significant harm stops a launch under today's rule.

Win:
  written: 'wins?'
  meaning: >-
    A result that is a significant gain.

Winner's curse:
  written: 'winner\\?[''’]s curse'
  meaning: >-
    Results that are picked for looking good owe part of that to luck, so they deliver less than they measured.

z-score:
  written: 'z\\?-scores?'
  meaning: >-
    A measured effect divided by its standard error. Beyond 1.96 either way, it is significant.
