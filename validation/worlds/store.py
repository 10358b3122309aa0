"""A mid-sized subscription store: 100 small tests, each decided on a primary metric of its own choosing.

The four shared metrics are each missing from many tests. The company values a launch at revenue + 2 × retention, and
its Pricing team trades one for the other. Some launches are later rolled back.
"""

import numpy as np
import pandas as pd

TEAMS = {  # share of the tests, primary metrics, reach, and users in an arm
    "Checkout": (
        0.28,
        ["checkout_complete", "payment_success", "address_done", "wallet_use", "guest_signup"],
        0.7,
        40e3,
    ),
    "Discovery": (
        0.32,
        ["search_ctr", "pdp_views", "add_to_cart", "reco_ctr", "filter_use", "wishlist_add"],
        0.5,
        70e3,
    ),
    "Pricing": (0.15, ["annual_take", "upsell_take", "paywall_cvr", "coupon_use"], 0.6, 50e3),
    "Lifecycle": (0.25, ["email_click", "push_optin", "onboard_done", "reactivation", "referral_sent"], 0.3, 30e3),
}
SHARED = {  # baseline, the chance that a test measures it, and its loading on the users' common noise
    "revenue": (6.0, 0.8, 0.8),
    "retention": (0.35, 0.55, 0.25),
    "conversion": (0.06, 0.7, 0.85),
    "support_contacts": (0.02, 0.35, 0.0),
}
METRICS = list(SHARED)
GOAL, GUARDRAILS, VALUE = "revenue", ["support_contacts"], {"revenue": 1, "retention": 2}
IDLE_TAG, FALLING, COLUMNS = "ai_built", GUARDRAILS, {}
_ALWAYS = {("Pricing", "revenue"), ("Lifecycle", "retention")}
_RATES = {name: 0.08 + 0.015 * i for i, name in enumerate(name for team in TEAMS.values() for name in team[1])}


def idea(rng, team, platform):
    """True lifts in percent, not yet signed. Mobile ideas are larger, and no better."""
    helps = 0.0 if rng.random() < 0.35 else 0.8 * rng.standard_t(4) - 0.1
    helps *= 1.4 if platform == "mobile" else 0.8
    lift = {
        "primary": 2.2 * helps + rng.normal(1.2, 2),
        "revenue": 0.9 * helps + rng.normal(0, 0.25) * (helps != 0),
        "retention": 0.25 * helps + rng.normal(0, 0.12),
        "conversion": helps,
        "support_contacts": rng.normal(-helps, 1.5),
    }
    if team == "Pricing":
        price = rng.normal(1.8, 2)
        lift["primary"] += 2 * price
        lift["revenue"] += price
        lift["retention"] -= rng.normal(0.4 * price, 0.3)
        lift["conversion"] -= 0.3 * price
    if team == "Lifecycle":
        habit = rng.normal(0.3, 0.6)
        lift["primary"] += 3 * habit
        lift["retention"] += habit
    return lift


def _arm(rng, users, primary, lift):
    """Each metric's mean and standard deviation in one arm."""
    common, arm = rng.standard_normal(), {}
    for role, (base, _, loading) in ({"primary": (_RATES[primary], 1, 0.4)} | SHARED).items():
        mean = base * (1 + lift.get(role, 0) / 100)
        sd = 5 * mean if role == "revenue" else np.sqrt(mean * (1 - mean))
        noise = loading * common + np.sqrt(1 - loading**2) * rng.standard_normal()
        arm[role] = mean + sd * noise / np.sqrt(users), sd
    return arm


def simulate(seed, experiments=100):
    """The arms, and each variant's true effects on those reached, signed so that positive is good.

    In the truth, `shipped` is what is still live, and `launched` includes what was rolled back. `value` is the weighted
    goal.
    """
    rng, arms, truth = np.random.default_rng(seed), [], []
    for i, day in enumerate(np.sort(rng.integers(0, 690, experiments))):
        team = rng.choice(list(TEAMS), p=[each[0] for each in TEAMS.values()])
        _, primaries, reach, size = TEAMS[team]
        platform, primary, days = (
            rng.choice(["web", "mobile"]),
            rng.choice(primaries),
            int(rng.choice([7, 14, 14, 21, 28])),
        )
        users = round(size * rng.lognormal(0, 0.6) * (days / 14) ** 0.7)
        measured = ["primary", *(name for name in SHARED if rng.random() < SHARED[name][1] or (team, name) in _ALWAYS)]
        lifts = {"control": {}} | {name: idea(rng, team, platform) for name in ["B", "C"][: 1 + (rng.random() < 0.2)]}
        seen = {name: _arm(rng, users, primary, lift) for name, lift in lifts.items()}

        def z(variant, role, seen=seen, users=users):
            (mean, sd), (control, control_sd) = seen[variant][role], seen["control"][role]
            return (mean - control) * np.sqrt(users) / np.hypot(sd, control_sd)

        best = max(list(lifts)[1:], key=lambda variant: z(variant, "primary"))
        vetoed = any(role in measured and z(best, role) < -1.96 for role in VALUE)
        ships = not vetoed and z(best, "primary") > (0.5 if rng.random() < 0.15 else 1.96)
        value = {
            name: sum(weight * lift.get(role, 0) for role, weight in VALUE.items()) for name, lift in lifts.items()
        }
        undone = rng.random() < (0.35 if value[best] < -0.3 else 0.06)
        about = {
            "experiment": f"S{i:04d}",
            "area": team,
            "platform": platform,
            "ai_built": bool(day > 330 and rng.random() < 0.5),  # It makes no difference.
            "primary_metric": primary,
            "reach": round(min(1, reach * rng.uniform(0.5, 1.3)), 2),
            "date": (pd.Timestamp("2025-01-01") + pd.Timedelta(days=int(day))).date(),
            "days": days,
        }
        for variant, lift in lifts.items():
            launched = bool(ships and variant == best)
            state = "not shipped" if not launched else "rolled back" if undone else "shipped"
            for role in measured:
                mean, sd = seen[variant][role]
                metric = primary if role == "primary" else role
                arms.append(
                    about | {"variant": variant, "shipped": state, "metric": metric, "n": users, "mean": mean, "sd": sd}
                )
            if lift:
                signed = lift | {"support_contacts": -lift["support_contacts"], "value": value[variant]}
                truth.append(about | {"variant": variant, "launched": launched, "shipped": state == "shipped"} | signed)
    return pd.DataFrame(arms), pd.DataFrame(truth)
