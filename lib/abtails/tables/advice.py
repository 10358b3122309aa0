"""The recommended release rule in words: what it brings, and how to apply it."""

from abtails.advice.release.choice import Release
from abtails.advice.release.policy import GAIN_KEPT, MARGIN_RISK, STRONG_EVIDENCE
from abtails.tables.release import rule_in_words
from abtails.text import Wording, escape, listing, percent, shorten
from abtails.text.markdown import unescaped


def today(release: Release) -> str:
    """What gains are measured against, as Markdown."""
    assumed = release.practice == "assumed" and not release.stated
    return "shipping every significant win" if assumed else "today's practice"


def lead(release: Release, words: Wording, rule: str = "this rule") -> str:
    """Sentences on what the model's rule, called `rule` here, gains against today's practice."""
    best, pace = release.best, release.pace
    verb, sign = ("beaten", 1) if best.lead.mean >= 0 else ("trailed", -1)
    margin = best.lead.times(sign)
    said = (
        f"{words.period(pace)}, {rule} would have {verb} {today(release)} by {words.gain(margin, pace)} on "
        f"{words.goal_itself}{words.worth(margin, pace)}."
    )
    if not release.rule.bar:
        return said
    on_goal = words.gain(best.lead_on_goal, pace)
    return f"{said} That counts the cost of shipping. Before that cost, its gain is {on_goal}."


def within_guardrails(release: Release, words: Wording) -> str:
    """A sentence for a company whose launches gain more than the model's rule would, by failing guardrails."""
    pace = release.pace
    return (
        f"That has a price: {words.period(pace).lower()}, today's practice was ahead on {words.goal_itself} by "
        f"{words.gain(release.best.lead.times(-1), pace)}, because it ships changes that fail the guardrails. "
        "If you accept that harm, raise the tolerances."
    )


def safety(release: Release) -> str:
    """A sentence on the launches that break a guardrail, or nothing if there is none to break."""
    before, after = release.today, release.best
    if not (release.rule.guardrails and before.launches and after.launches):
        return ""
    then, now = percent(after.breaking), percent(before.breaking)
    return f"About {then} of launches would break a guardrail, against {now} today."


def briefly(release: Release) -> str:
    """How to apply the rule, for the first page."""
    if release.verdict == "stay":
        return "Treat `abtails score` as a second opinion, or state your own rule as `practice` for it to apply."
    if release.rule.threshold:
        return "Run `abtails score` on each finished test to apply the rule."
    return "Run `abtails score` on each finished test to get its expected gain."


def steps(release: Release, words: Wording) -> list[str]:
    """The rule as a list of steps, in Markdown."""
    rule, goal = release.rule, words.goal_itself
    when = f"When a test ends, export all its results, including that on {goal} if you can wait for it."
    if words.is_weighted:
        when = "When a test ends, export all its results, including each part of the goal that you can wait for."
    if not release.waits_for_goal:
        late = "every part of the goal" if words.is_weighted else goal
        when = f"When a test ends, export all the results that you have. You need not wait for {late}."
    steps = [
        f"{when} Then run `abtails score RUN tests.csv`, where `RUN` is this report's folder. For a page that explains "
        "each decision, run `abtails review` in the same way."
    ]
    if not rule.threshold:
        gain = f"The expected gain is the model's estimate of the true effect on {words.goal}, from all those results."
        if rule.least_gain and not release.least_gain_stated:
            gain += f" The threshold skips marginal launches and keeps at least {percent(GAIN_KEPT)} of the gain."
        if rule.bar:
            gain += " The cost of shipping is company-wide, so it is compared with the gain times the test's reach."
        steps.append(gain)
    if rule.guardrails:
        harms = [f"{words.units(harm)} on {escape(words.own(metric))}" for metric, harm in rule.guardrails.items()]
        steps.append(
            f"The guardrails tolerate harm of {listing(harms)}. A variant fails one if it shows significant harm "
            f"beyond that, or if its chance of such harm is over {percent(rule.guardrail_risk)}."
        )
    if len(release.known) > 1 and not rule.threshold:
        steps.append(
            f"A variant that clearly harms any other metric needs a chance of {percent(STRONG_EVIDENCE)} or more of "
            f"improving {goal}."
        )
    if release.has_non_inferiority:
        steps.append(
            f"A non-inferiority test ships if its chance of harming {goal} by more than "
            f"{words.units(rule.margin or 0.0)} is under {percent(MARGIN_RISK)}."
        )
    return steps


def headlines(release: Release, words: Wording) -> dict[str, str | float]:
    """The recommended rule and today's, as plain text and numbers to compare between runs."""
    rules = {
        "Release rule": release.verdict,
        "The rule ships": rule_in_words(release.rule, words),
        "The rule decides": "with the goal" if release.waits_for_goal else "before the goal is in",
        "Today's rule ships": rule_in_words(release.today_rule, words),
    }
    rules |= {f"{shorten(each.area)} ships": rule_in_words(each.rule, words) for each in release.areas if each.rule}
    launches = {f"Launches {words.span(release.pace)} under the model's rule": float(f"{release.best.launches:.2g}")}
    return {**launches, **{name: unescaped(text) for name, text in rules.items()}}
