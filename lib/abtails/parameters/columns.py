"""Our names for the columns of a history, by what they hold.

To add a column, name it in `TEXTS`, `DATES`, `FLAGS` or `NUMBERS`. It is then read, and can be mapped under
`columns`. Name it in `data.audit.screen.COLUMNS` too, if it is to stay in the history's table.
"""

import math

SIDES = ("control_", "treatment_")
RATIO = ("sum", "sum_squares", "denominator_sum", "denominator_sum_squares", "sum_product")
"""The sums over an arm's users that a ratio metric needs."""
ARM = ("n", "successes", "rate", "mean", *RATIO, "variance", "sd", "se", "ci_lower", "ci_upper")
DENOMINATORS = ("denominator_sum", "control_denominator_sum", "treatment_denominator_sum")
BOTH_ARMS = tuple(side + field for side in SIDES for field in ARM)
ESTIMATE = (
    "effect", "se", "effect_variance", "variance", "sd", "ci_lower", "ci_upper", "statistic", "ci_half_width",
    "p_value",
)  # fmt: skip
BESIDE_AN_ESTIMATE = ("n", "control_n", "treatment_n", "control_mean", "treatment_mean", "control_share")
REPORTED = (
    "reported_total", "reported_lift", "reported_lower", "reported_upper", "reported_p_value", "reported_chance",
    "reported_cuped", "reported_post_stratified", "reported_sequential_tuning", "reported_bandit", "reported_abandoned",
)  # fmt: skip
"""What GrowthBook gives beside its arms, in its results and its list of experiments."""

TEXTS = (
    "experiment", "variant", "metric", "area", "idea", "metric_type", "slice", "part", "status", "compared_with",
    "test_type", "sequential", "primary_metric",
)  # fmt: skip
TAG = "tag:"
"""The prefix of a column that the parameter `tags` keeps."""
NON_INFERIORITY = "non_inferiority"
"""The one `test_type` that is kept: a change that only has to do no harm."""
DATES = ("date", "end_date")
FLAGS = ("shipped", "rolled_back", "aa", "triggered", "is_control", "higher_is_better", "frequentist")
NUMBERS = ("days", "planned_days", "planned_share", "traffic_share", "reach", "noise_corr", "valid_prob")
DESCRIPTIVE = (*TEXTS, *DATES, *FLAGS, *NUMBERS, "confidence_level", *REPORTED, "snapshot")
"""The columns that any shape of data may have."""
FIELDS = tuple(dict.fromkeys((*DESCRIPTIVE, *ESTIMATE, *BESIDE_AN_ESTIMATE, *ARM, *BOTH_ARMS)))
WRITTEN = (
    "weight", "excluded_by", "posterior_mean", "prob_positive", "prob_harm", "lower", "upper", "launched", "decision",
    "reason", "close_call", "used", "leaning", "selected_as", "is_total", "prob_flip", "days_more", "final_lower",
    "final_upper", "goal_posterior_mean", "goal_prob_positive", "proxy_posterior_mean", "posterior_rules_use",
    "release_proxy_significant", "release_goal_significant", "release_posterior_95", "release_posterior_mean",
)  # fmt: skip
"""The columns that only outputs have."""

RANGES = {
    "valid_prob": (0, 1),
    "noise_corr": (-1, 1),
    "traffic_share": (0, 1),
    "control_share": (0, 1),
    "p_value": (0, 1),
    "days": (0, math.inf),
    "planned_days": (0, math.inf),
}
"""A value outside its column's range is refused."""
OF_THE_EXPERIMENT = (
    "date", "days", "planned_days", "noise_corr", "valid_prob", "aa", "triggered", "traffic_share", "reach",
)  # fmt: skip
"""What a treatment's row takes from its control's, where it is blank."""
