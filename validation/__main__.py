from functools import partial

from validation import (
    audit,
    baseline,
    companies,
    company_wide,
    impact,
    planning,
    priors,
    proxy,
    release,
    running,
    safeguards,
    tails,
    upworthy,
)
from validation.checks import main
from validation.fit_check import study as fit_check
from validation.sampler import calibration as sampler_calibration

_MEASURES = [impact, release, planning, priors]
_KNOWN = {
    "shop": companies.SHOP,
    "marketplace": companies.MARKET,
    "example": companies.EXAMPLE,
    "studio": companies.STUDIO,
    "travel": companies.TRAVEL,
    "subscription": companies.SUBSCRIPTION,
    "workspace": companies.WORKSPACE,
}

if __name__ == "__main__":
    main(
        {
            "sampler": sampler_calibration,
            "impact": impact.one_metric,
            "noise": impact.pure_noise,
            "second-paper": impact.second_paper,
            "upworthy": upworthy.winners,
            **{name: partial(companies.study, [each], [baseline, *_MEASURES]) for name, each in _KNOWN.items()},
            "unseen": partial(companies.study, companies.UNSEEN, [baseline, *_MEASURES]),
            "reach": partial(companies.study, companies.WITH_REACH, [company_wide]),
            "holdback": company_wide.holdbacks,
            "asos": running.asos,
            "stopping": running.stopping,
            "fading": running.fading,
            "already-best": release.already_best,
            "backtest": release.backtest,
            "fit-check": fit_check,
            "planning": planning.coverage,
            "plans": planning.plans,
            "priors": priors.winners,
            "audit": audit.withholding,
            "safeguards": safeguards.checks,
            "coverage": tails.coverage,
            "false-alarms": tails.false_alarms,
            "tables": proxy.tables,
            "engines": proxy.engines,
            "calibration": proxy.calibration,
        }
    )
