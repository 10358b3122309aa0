"""A marketplace, made by the shop's simulator with other metrics, ideas and habits."""

import numpy as np

from validation.worlds.company import Company


def _idea(rng: np.random.Generator) -> np.ndarray:
    """A third do exactly nothing, a few break something, and urgency lifts bookings at the cost of cancellations."""
    kind = rng.choice(["nothing", "matching", "urgency", "loyalty", "bug"], p=[0.33, 0.3, 0.17, 0.15, 0.05])
    matching = rng.standard_t(4) * 0.8 * (kind == "matching")
    urgency = rng.gamma(2, 0.6) * (kind == "urgency")
    loyalty = rng.normal(0.1, 0.9) * (kind == "loyalty")
    bug = rng.exponential(2.0) * (kind == "bug")
    shared = [
        0.7 * matching - 0.3 * urgency + loyalty - bug,
        matching + urgency - bug,
        0.5 * matching - 0.2 * urgency + 0.1 * loyalty - 0.5 * bug,
        0.9 * loyalty - 0.2 * urgency - 0.3 * bug,
        1.2 * urgency - 0.2 * matching,
        3.5 * urgency - 0.5 * matching,
        4 * bug,
    ]
    return rng.normal(shared, np.array([0.25, 0.15, 0.3, 0.15, 0.6, 0.8, 0.5]) * (kind != "nothing"))


MARKETPLACE = Company(
    metrics=("nights_180d", "bookings", "host_replies", "return_visits", "searches", "cancellations", "crashes"),
    guardrails=("cancellations", "crashes"),
    baseline=np.array([1.4, 0.05, 0.3, 0.45, 7.0, 0.01, 0.02]),
    sd_over_mean=np.array([4.2, 4.4, 2.0, 1.1, 1.6, 9.9, 7.0]),
    noise_factors=np.array([[0.75, 0.85, 0.5, 0.2, 0.3, 0.35, 0.0], [0.2, 0.1, 0.4, 0.6, 0.7, 0.0, 0.2]]).T,
    teams={"Guests": (0.45, 1.2), "Hosts": (0.25, 0.7), "Ranking": (0.2, 1.5), "Trust": (0.1, 0.5)},
    idea=_idea,
    users=(1e5, 2e6),
    traffic_power=0.0,
    yearly_decay=0.0,
    peeking=0.5,
    goal_delay=180,
)
