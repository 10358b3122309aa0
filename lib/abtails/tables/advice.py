"""The recommended release rule in words: what it brings, and how to apply it."""

from abtails.advice.release.choice import Release
from abtails.advice.release.examples import Example
from abtails.advice.release.policy import GAIN_KEPT
from abtails.tables.release import guardrails_in_words, rule_in_words, trade_in_words
from abtails.text import Wording, escape, listing, number, percent, shorten
from abtails.text.markdown import unescaped

COMMAND = "`abtails score RUN tests.csv`"
_MOST_NAMED = 16
_NO_CREDIT = "Harm never counts in a variant's favour: it ships only if it would also ship with less harm."


def today(release: Release, words: Wording) -> str:
    """What gains are measured against, as Markdown.

    >>> today(analysis.release, words)
    "today's practice"
    """
    if release.practice != "assumed" or release.stated:
        return "today's practice"
    metric = words.name(release.today_rule.metric)
    return f"shipping significant wins on {metric}, which is assumed to be today's practice"


def lead(release: Release, words: Wording) -> str:
    """Sentences on what the model's rule changes, against today's practice.

    >>> lead(analysis.release, words)
    "Over the last 18 months of tests, it would have changed ... a year, against today's practice. That is worth ..."
    """
    best, pace = release.best, release.pace
    change = f"it would have changed {words.goal} by {words.gain(best.lead_on_goal, pace)}"
    said = f"{words.period(pace)}, {change}, against {today(release, words)}."
    if release.rule.bar:
        saved = words.paced(best.lead, pace).mean - words.paced(best.lead_on_goal, pace).mean
        costs = f"{'saves' if saved > 0 else 'adds'} costs of shipping worth {words.units(abs(saved))} of that metric"
        said += f" It also {costs}, which leaves a net {words.gain(best.lead, pace)}."
    return f"{said} {words.worth(best.lead, pace)}".strip()


def within_guardrails(release: Release, words: Wording) -> str:
    """Sentences for a company whose launches gain more than the model's rule would, by failing guardrails.

    >>> within_guardrails(analysis.release, words)
    "Over the last 18 months of tests, it would have gained ... a year more than today's launches ..."
    """
    pace, ahead = release.pace, release.within_guardrails
    gained = f"it would have gained {words.gain(ahead, pace)} more than today's launches that meet the guardrails"
    said = f"{words.period(pace)}, {gained}."
    price = (
        "Keeping to them has a price: with the launches that fail them, today's practice gained "
        f"{words.gain(release.best.lead.times(-1), pace)} more than this rule would have. If that harm is "
        "acceptable, raise the tolerances."
    )
    return " ".join(filter(None, [said, words.worth(ahead, pace), price]))


def safety(release: Release) -> str:
    """A sentence on the launches that break a guardrail, or nothing if there is none to break.

    >>> safety(analysis.release)
    'Launches that break a guardrail go from ...% to ...%.'
    """
    before, after = release.today, release.best
    if not (release.rule.guardrails and before.launches and after.launches):
        return ""
    return f"Launches that break a guardrail go from {percent(before.breaking)} to {percent(after.breaking)}."


def briefly(release: Release, words: Wording) -> str:
    """How to apply the rule, for the first page.

    >>> briefly(analysis.release, words)
    "When a test ends, without waiting for the goal, run `abtails score RUN tests.csv` on its results on ..."
    """
    if release.verdict == "stay":
        return (
            f"Take {COMMAND} as a second opinion. If today's rule can be written down, state it as `practice`, and "
            "`score` can then apply it."
        )
    when = "Once the goal is in" if release.waits_for_goal else "When a test ends, without waiting for the goal"
    several = len(release.known) > 1 and not release.rule.threshold
    said = f"{when}, run {COMMAND} on its results{f' on all {len(release.known)} metrics' * several}."
    if waiting := _waiting(release, words):
        said += f" {waiting}"
    if release.rule.threshold or not release.examples:
        return said
    first = release.examples[0]
    return (
        f"{said} The expected gain is that command's estimate, and not the dashboard's lift: a test that showed "
        f"{_shown(first, words)} had an expected gain of {_likely(first, release, words)}."
    )


def steps(release: Release, words: Wording) -> list[str]:
    """The rule as a list of steps, in Markdown.

    >>> [step.split("**")[1] for step in steps(analysis.release, words)]
    ['When.', 'Which metrics.', 'The command.', 'The rule.', 'The guardrails.', 'Other harm.']
    """
    rule, known = release.rule, [str(escape(shorten(metric))) for metric in release.known]
    if len(known) > _MOST_NAMED:
        known = [*known[:_MOST_NAMED], f"{len(known) - _MOST_NAMED:,} more"]
    when = f"once the result on {words.goal_itself} is in"
    if not release.waits_for_goal:
        when = f"as soon as the test ends, without waiting for {words.goal_itself}"
    sentence = f"Ship {rule_in_words(rule, words)}."
    if not rule.threshold:
        sentence += " The expected gain is `goal_posterior_mean`, which allows for luck, and not a dashboard's lift."
    if rule.least_gain and not release.least_gain_stated:
        sentence += (
            f" Launches above that number bring {percent(GAIN_KEPT)} or more of the expected gain. "
            ""
            "To choose another number, set `least_gain`."
        )
    several = len(release.known) > 1
    other_harm = [trade_in_words(rule, words)] * (several and not rule.threshold) + [_NO_CREDIT] * several
    found = {
        "When": f"Decide {when}. {_waiting(release, words)}".strip(),
        "Which metrics": f"Export every variant's results on {listing(known)} as `tests.csv`, laid out as this "
        "history was.",
        "The command": f"Run {COMMAND}, where `RUN` is this report's folder. It applies all that follows, and gives "
        "each variant a decision and a reason.",
        "The rule": sentence,
        "The guardrails": guardrails_in_words(rule, words),
        "Other harm": " ".join(other_harm),
    }
    return [f"**{name}.** {step}" for name, step in found.items() if step]


def worked(example: Example, release: Release, words: Wording) -> str:
    """How the rule decides on one past variant, as Markdown.

    >>> worked(analysis.release.examples[0], analysis.release, words)
    '“...” showed ... on ... (z = ...). Its expected gain in ... was ... So it ships.'
    """
    name = escape(shorten(example.experiment) + f" ({shorten(example.variant, 20)})" * bool(example.variant))
    said = f"“{name}” showed {_shown(example, words)} (z = {number(example.z, place=-1)})"
    if release.rule.bar or release.rule.least_gain or not release.rule.threshold:
        said += f". Its expected gain in {words.goal} was {_likely(example, release, words)}"
        said += ", before that result was in" * (not release.waits_for_goal)
    if release.rule.bar and example.reach < 1:
        said += f", which is {words.units(example.likely * example.reach)} company-wide"
    if example.guardrail:
        guardrail, limit = escape(words.own(example.guardrail)), percent(release.rule.guardrail_risk)
        if example.breached:
            said += f". Its measured harm to {guardrail} was significant, and past the tolerance"
        else:
            said += (
                f". Its highest risk on a guardrail was {percent(example.risk)}, on {guardrail}; the limit is {limit}"
            )
    return f"{said}. So it {'ships' if example.ships else 'does not ship'}."


def headlines(release: Release, words: Wording) -> dict[str, str]:
    """The recommended rule and today's, as plain text to compare between runs.

    >>> list(headlines(analysis.release, words))[:3]
    ['Release rule', 'The rule ships', 'The rule decides']
    """
    found = {
        "Release rule": release.verdict,
        "The rule ships": rule_in_words(release.rule, words),
        "The rule decides": "with the goal" if release.waits_for_goal else "before the goal is in",
        "Today's rule ships": rule_in_words(release.today_rule, words),
    }
    if release.rule.guardrails:
        found["Launches that break a guardrail, by the model's rule"] = percent(release.best.breaking)
    found |= {f"{shorten(each.area)} ships": rule_in_words(each.rule, words) for each in release.areas if each.rule}
    return {name: unescaped(text) for name, text in found.items()}


def _shown(example: Example, words: Wording) -> str:
    lift = words.lift(example.effect, example.metric, example.control_share)
    return f"{words.units(lift)} on {words.name(example.metric)}"


def _likely(example: Example, release: Release, words: Wording) -> str:
    return words.units(words.lift(example.likely, release.rule.goal, example.control_share))


def _waiting(release: Release, words: Wording) -> str:
    if release.waits_for_goal or release.rule.threshold or not (release.waiting and release.waiting.sign > 0):
        return ""
    return f"Where a launch can wait for the goal, that is worth a further {words.gain(release.waiting, release.pace)}."
