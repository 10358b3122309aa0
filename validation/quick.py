"""Every company, on its first few histories. A target is missed only by more than so few could explain."""

from collections.abc import Iterator

import pandas as pd

from validation import baseline, companies, impact, release, released
from validation.checks import Check

HISTORIES = 8
MEASURES = baseline, impact, release


def _checks(name: str, found: pd.DataFrame) -> Iterator[Check]:
    yield Check.count(name, "interval covers the total", found["total"], 0.9)
    yield Check.paired(name, "intervals cover single effects", found["single"], 1.0, low=0.92, few=True)
    yield Check.count(name, "interval covers the rule's gain", found["rule: covers gain"], 0.9)
    yield Check.count(name, "interval covers its gain over the house rule", found["rule: covers lead"], 0.9)
    yield Check.paired(name, "estimated total, over the true one", found["delivered"], found["true"])
    yield Check.paired(
        name, "the rule's stated gain, over the true one", found["rule: predicted gain"], found["rule: gain then"]
    )
    breaks, launches = found["rule: advised breaks"], found["rule: advised launches"]
    most = release.most_breaches(found["rule: house breaks"].mean())
    yield Check.paired(name, "launches whose harm passes a guardrail", breaks, launches, high=most, few=True)
    yield Check.share(name, "the same under the house rule", found["rule: house breaks"].mean())
    advised, house = found["rule: advised gain"], found["rule: house gain"]
    yield Check.ratio(name, "true gain of the advised rule, over the house rule's", advised.mean(), house.mean())
    yield Check.share(name, "histories in which it gains less", found["rule: loses"].mean())
    yield Check.share(name, "fits that converged", found["converged"].mean())


def study() -> Iterator[Check]:
    found = {}
    for name, company in companies.COMPANIES.items():
        found[name] = companies.measured(company, MEASURES, HISTORIES)
        yield from _checks(name, found[name])
    yield from _checks("All the companies", pd.concat(found.values()))
    yield from released.checks(found, few=True)
