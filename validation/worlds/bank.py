"""A banking app: 120 tests, each decided on a primary metric that is often its own and seldom like the others.

It was written after the model of primary metrics, and nothing is tuned on it. Primaries differ tenfold in how easily
they move, and some are better when they fall. A quarter of the tests invent theirs, and a sixth use a shared metric.
Growth's wins say nothing about the goal. The company values a launch at deposits less half the change in closures.
"""

import numpy as np
import pandas as pd

TEAMS = {  # share of the tests, how far a primary's lift reaches the customer, reach, and users in an arm
    "Onboarding": (0.3, 1.0, 0.4, 45e3),
    "Payments": (0.3, 0.7, 0.8, 120e3),
    "Savings": (0.2, 1.3, 0.35, 60e3),
    "Growth": (0.2, 0.0, 0.6, 90e3),
}
PRIMARIES = {  # baseline rate, and how many percent it moves for each unit of an idea's strength
    "Onboarding": {"id_verified": (0.6, 0.8), "form_dropoff": (0.25, -3.0), "card_ordered": (0.2, 2.5)},
    "Payments": {"payee_added": (0.05, 5.0), "transfer_errors": (0.02, -7.0), "tap_to_pay": (0.3, 1.2)},
    "Savings": {"pot_created": (0.04, 6.0), "round_ups_on": (0.1, 3.5), "goal_set": (0.02, 8.0)},
    "Growth": {"banner_click": (0.03, 7.0), "invite_sent": (0.02, 6.0), "push_open": (0.15, 2.0)},
}
SHARED = {  # baseline, standard deviation over it, the chance that a test measures it, and its loading on common noise
    "deposits": (900.0, 4.0, 0.85, 0.7),
    "closures": (0.06, 3.96, 0.6, -0.2),
    "active_days": (9.0, 1.5, 0.8, 0.6),
    "complaints": (0.015, 8.1, 0.5, 0.1),
}
GOAL, GUARDRAILS, VALUE, IDLE_TAG = "deposits", ["complaints"], {"deposits": 1, "closures": 0.5}, "agency"
FALLING = ["closures", "complaints"]
COLUMNS = {"higher_is_better": "higher_is_better"}


def _idea(rng, team, ease):
    """True lifts in percent, each in its metric's own direction. A primary also moves for reasons of its own."""
    strength = rng.choice([0.0, rng.laplace(0.15, 0.7)], p=[0.25, 0.75])
    good = TEAMS[team][1] * strength
    nagging = rng.exponential(0.5) * (team == "Growth")
    return {
        "primary": ease * (strength + nagging + rng.normal(0.2, 0.45)),
        "deposits": 0.8 * good + rng.normal(0, 0.3) * (strength != 0),
        "closures": -0.7 * good + 0.8 * nagging + rng.normal(0, 0.3),
        "active_days": 0.45 * good + 0.5 * nagging + rng.normal(0, 0.15),
        "complaints": -0.5 * good + 1.5 * nagging + rng.normal(0, 0.7),
    }


def _primary(rng, team, number):
    """Its name, its baseline rate and how easily it moves. A shared one has neither of its own."""
    kind = rng.choice(["usual", "new", "shared"], p=[0.58, 0.25, 0.17])
    if kind == "new":
        rate = rng.uniform(0.01, 0.2)
        return f"feature_{number}_use", rate, min(rng.lognormal(0, 0.6) / np.sqrt(rate), 12.0)
    if kind == "shared":
        return "active_days", np.nan, 0.0
    name = rng.choice(list(PRIMARIES[team]))
    return name, *PRIMARIES[team][name]


def _arm(rng, users, lift, rate):
    """Each metric's mean and standard deviation in one arm."""
    common, arm = rng.standard_normal(), {}
    for role, (base, spread, _, loading) in ({"primary": (rate, np.sqrt(1 / rate - 1), 1, 0.3)} | SHARED).items():
        noise = loading * common + np.sqrt(1 - loading**2) * rng.standard_normal()
        arm[role] = base * (np.exp(lift.get(role, 0) / 100) + spread * noise / np.sqrt(users)), base * spread
    return arm


def _z(arm, control, users):
    return {role: (mean - control[role][0]) * np.sqrt(users / 2) / sd for role, (mean, sd) in arm.items()}


def simulate(seed, experiments=120):
    """The arms, and each variant's true effects on those reached, signed so that positive is good."""
    rng, arms, truth = np.random.default_rng(seed), [], []
    for i, day in enumerate(np.sort(rng.integers(0, 730, experiments))):
        team = rng.choice(list(TEAMS), p=[each[0] for each in TEAMS.values()])
        primary, rate, ease = _primary(rng, team, f"{seed % 997}_{i}")
        users, decides = round(TEAMS[team][3] * rng.lognormal(0, 0.7)), primary if primary in SHARED else "primary"
        measured = {decides, *(name for name in SHARED if rng.random() < SHARED[name][2])}
        lifts = {"control": {}} | {name: _idea(rng, team, ease) for name in "BCD"[: rng.choice([1, 1, 1, 2, 3])]}
        seen = {name: _arm(rng, users, lift, rate) for name, lift in lifts.items()}
        signs = dict.fromkeys(SHARED, 1) | dict.fromkeys(FALLING, -1) | {"primary": -1 if ease < 0 else 1}
        z = pd.DataFrame({name: _z(seen[name], seen["control"], users) for name in list(lifts)[1:]}).T * pd.Series(
            signs
        )

        best = z[decides].idxmax()
        vetoed = "complaints" in measured and z.loc[best, "complaints"] < -1.96
        ships = not vetoed and z.loc[best, decides] > (1.0 if rng.random() < 0.1 else 1.96)
        about = {
            "experiment": f"B{i:04d}",
            "area": team,
            "agency": bool(rng.random() < 0.3),
            "primary_metric": primary,
            "reach": round(TEAMS[team][2] * rng.uniform(0.6, 1.2), 2),
            "date": (pd.Timestamp("2024-06-01") + pd.Timedelta(days=int(day))).date(),
            "days": int(rng.choice([14, 21, 28])),
        }
        for variant, lift in lifts.items():
            launched = bool(ships and variant == best)
            for role in sorted(measured):
                metric, (mean, sd) = primary if role == "primary" else role, seen[variant][role]
                result = {"metric": metric, "higher_is_better": signs[role] > 0, "n": users, "mean": mean, "sd": sd}
                arms.append(about | {"variant": variant, "shipped": launched} | result)
            if lift:
                signed = {role: signs[role] * change for role, change in lift.items()}
                signed["value"] = sum(weight * signed[part] for part, weight in VALUE.items())
                truth.append(about | {"variant": variant, "launched": launched} | signed)
    return pd.DataFrame(arms), pd.DataFrame(truth)
