"""The column names of other tools' exports, as mappings from our names to theirs."""

FILE_NAME = "FILE_NAME"
"""Stands for a column that holds the name of each row's file, without its extension."""

STATSIG_TOTAL = "!statsig_topline"
"""The `slice` of a row that covers the whole metric."""

_STATSIG = {
    "experiment": "name",
    "metric": "metric_name",
    "metric_type": "metric_type",
    "slice": "metric_dimension",
    "date": "start_date",
    "end_date": "end_date",
}

PRESETS: dict[str, dict[str, str]] = {
    "statsig": _STATSIG | {"variant": "experiment_group", "n": "units", "mean": "mean", "se": "stderr"},
    "statsig_gate": _STATSIG
    | {
        "variant": "rule",
        "control_n": "ctrl_units",
        "control_mean": "ctrl_mean",
        "control_se": "ctrl_stderr",
        "treatment_n": "test_units",
        "treatment_mean": "test_mean",
        "treatment_se": "test_stderr",
    },
    "growthbook": {
        "experiment": FILE_NAME,
        "variant": "variation",
        "n": "users",
        "mean": "perUserValue",
        "sd": "perUserValueStdDev",
        "reported_lift": "percentChange",
    },
    "tea_tasting": {
        "experiment": FILE_NAME,
        "variant": "variants",
        "effect": "effect_size",
        "statistic": "statistic",
        "ci_lower": "effect_size_ci_lower",
        "ci_upper": "effect_size_ci_upper",
        "control_mean": "control",
        "treatment_mean": "treatment",
    },
}
