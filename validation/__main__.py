from collections.abc import Iterator
from functools import partial

from validation import (
    audit,
    baseline,
    companies,
    company_wide,
    impact,
    planning,
    primaries,
    priors,
    proxy,
    quick,
    release,
    released,
    running,
    safeguards,
    stability,
    tails,
    teams,
    upworthy,
)
from validation.checks import Check, main
from validation.fit_check import study as fit_check
from validation.sampler import calibration as sampler_calibration
from validation.worlds import bank, store

_MEASURES = baseline, impact, release, planning, priors
_KNOWN = {
    "shop": companies.SHOP,
    "marketplace": companies.MARKET,
    "example": companies.EXAMPLE,
    "studio": companies.STUDIO,
    "travel": companies.TRAVEL,
    "subscription": companies.SUBSCRIPTION,
    "workspace": companies.WORKSPACE,
}


def against_the_release() -> Iterator[Check]:
    every = companies.COMPANIES.items()
    return released.checks({name: companies.measured(each, _MEASURES, companies.HISTORIES) for name, each in every})


if __name__ == "__main__":
    main(
        {
            "sampler": sampler_calibration,
            "stability": stability.study,
            "impact": impact.one_metric,
            "noise": impact.pure_noise,
            "second-paper": impact.second_paper,
            "upworthy": upworthy.winners,
            **{name: partial(companies.study, [each], _MEASURES) for name, each in _KNOWN.items()},
            "unseen": partial(companies.study, companies.UNSEEN, _MEASURES),
            "store": partial(primaries.study, "The store", store),
            "bank": partial(primaries.study, "The bank", bank),
            "released": against_the_release,
            "reach": partial(companies.study, companies.WITH_REACH, [company_wide]),
            "holdback": company_wide.holdbacks,
            "teams": teams.study,
            "asos": running.asos,
            "stopping": running.stopping,
            "fading": running.fading,
            "already-best": release.already_best,
            "backtest": release.backtest,
            "fit-check": fit_check,
            "planning": planning.coverage,
            "plans": planning.plans,
            "priors": priors.winners,
            "audit": audit.false_alarms,
            "faults": audit.detection,
            "safeguards": safeguards.checks,
            "coverage": tails.coverage,
            "false-alarms": tails.false_alarms,
            "tables": proxy.tables,
            "engines": proxy.engines,
            "calibration": proxy.calibration,
        },
        on_request={"quick": quick.study},
    )
