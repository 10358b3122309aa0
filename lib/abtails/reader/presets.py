"""The column names of other tools' exports, as mappings from our names to theirs."""

FILE_NAME = "FILE_NAME"
"""Stands for a column that holds the name of each row's file, without its extension."""

STATSIG_TOTAL = "!statsig_topline"
"""The `slice` of a row that covers the whole metric."""

DIFFERENCES = ("statsig_warehouse", "tea_tasting")
"""The presets whose effects are absolute differences."""

GROWTHBOOK_FIELDS = tuple(f"reported_{name}" for name in ("p_value", "chance", "quantile", "cuped", "bandit"))
"""Numbers that only GrowthBook's adapter reads."""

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
        "reported_total": "totalValue",
        "reported_lift": "percentChange",
        "reported_lower": "percentChangeCILower",
        "reported_upper": "percentChangeCIUpper",
        "reported_p_value": "percentChangePValue",
        "reported_chance": "chanceToBeatControl",
    },
    "growthbook_api": {
        "date": "dateStart",
        "end_date": "dateEnd",
        "part": "dimension",
        "slice": "slice",
        "n": "users",
        "sd": "stddev",
        "frequentist": "frequentist",
        "reported_total": "total",
        "reported_lift": "percentChange",
        "reported_lower": "ciLow",
        "reported_upper": "ciHigh",
        "reported_p_value": "pValue",
        "reported_chance": "chanceToBeatControl",
        "reported_quantile": "quantile",
        "reported_cuped": "cuped",
        "reported_bandit": "bandit",
        "status": "running",
    },
    "statsig_warehouse": {
        "experiment": "experimentName",
        "variant": "testGroupName",
        "metric": "metricName",
        "area": "experimentTeam",
        "snapshot": "ds",
        "date": "experimentStartTs",
        "end_date": "experimentEndTs",
        "days": "actualDuration",
        "higher_is_better": "higherIsBetter",
        "effect": "absoluteDelta",
        "ci_half_width": "absoluteDeltaCI",
        "p_value": "absoluteDeltaPValue",
        "control_n": "controlUnits",
        "treatment_n": "testUnits",
        "control_mean": "controlMean",
        "treatment_mean": "testMean",
    },
    "tea_tasting": {
        "experiment": FILE_NAME,
        "variant": "variants",
        "effect": "effect_size",
        "statistic": "statistic",
        "p_value": "pvalue",
        "ci_lower": "effect_size_ci_lower",
        "ci_upper": "effect_size_ci_upper",
        "control_mean": "control",
        "treatment_mean": "treatment",
    },
}
