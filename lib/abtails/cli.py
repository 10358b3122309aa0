"""The command line."""

import argparse
import contextlib
import gc
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from abtails.errors import InputError, ReportError
from abtails.machine import ONE_BLAS_THREAD, require_posix


def main(arguments: Sequence[str] | None = None) -> int:
    """Exits with 2 for a user's mistake, 1 for any other failure, and 130 when interrupted."""
    options = _parser().parse_args(arguments)
    os.environ.update(ONE_BLAS_THREAD)  # Before NumPy loads.
    # If it can, nbformat's validator loads this grammar of web addresses, which takes a second and is never used.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    try:
        require_posix()
        _stop_tidily_on(signal.SIGTERM, signal.SIGHUP)
        options.command(options)
    except (InputError, ReportError) as error:
        print(f"abtails: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        with contextlib.suppress(OSError):  # After a hang-up, the terminal is gone.
            print("abtails: interrupted.", file=sys.stderr)
        return 130
    except BrokenPipeError:  # The output went to a program, such as `head`, that has seen enough.
        sys.stderr.close()
    except OSError as error:
        print(f"abtails: {error.strerror}{f': {error.filename!r}' if error.filename else ''}.", file=sys.stderr)
        return 2
    return 0


def _stop_tidily_on(*signals: signal.Signals) -> None:
    """Treat these as Ctrl-C, but only once: a closing terminal sends several, which would cut the tidying short."""
    heard = [each for each in signals if signal.getsignal(each) != signal.SIG_IGN]  # `nohup` ignores SIGHUP.

    def stop(*_: object) -> None:
        for each in heard:
            signal.signal(each, lambda *_: None)
        raise KeyboardInterrupt

    for each in heard:
        signal.signal(each, stop)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="abtails", description="Turn a history of A/B tests into a report.")
    parser.add_argument("--version", action="version", version=f"abtails {version('abtails')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    report = commands.add_parser("report", help="build a report, and print its folder")
    report.add_argument("input", nargs="?", metavar="PARAMS.yml | DATA", help="by default, the simulated example")
    report.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="override a parameter")
    report.add_argument("--only", default="", metavar="CHAPTER,...", help="run these and those that they need")
    report.add_argument("--format", default="html,pdf", metavar="html,pdf|none")
    report.add_argument("--out", default="runs", metavar="DIR", help="the parent of the run's folder")
    report.add_argument("--notebooks", metavar="DIR", help="use the chapters in a folder made by `abtails copy`")
    report.set_defaults(command=_report)

    init = commands.add_parser("init", help="write a commented parameter file for some data")
    init.add_argument("data", type=Path, metavar="DATA")
    init.add_argument("--out", type=Path, metavar="FILE", help="by default, the data's name with .yml")
    init.set_defaults(command=_init)

    score = commands.add_parser("score", help="judge new experiments by a stored run")
    score.add_argument("run", metavar="RUN")
    score.add_argument("data", metavar="NEW_DATA")
    score.set_defaults(command=_weekly, name="score")

    review = commands.add_parser("review", help="build a page that explains each decision, and print its path")
    review.add_argument("run", metavar="RUN")
    review.add_argument("data", metavar="NEW_DATA")
    review.add_argument("--out", default="reviews", metavar="DIR", help="the folder for the page")
    review.set_defaults(command=_review)

    plan = commands.add_parser("plan", help="size a new test by a stored run; by default, at the usual sizes")
    plan.add_argument("run", metavar="RUN")
    size = plan.add_mutually_exclusive_group()
    size.add_argument("--users", type=float, metavar="N", help="the users in both arms together")
    size.add_argument("--se", type=float, metavar="ERROR", help="the standard error, in place of users")
    size.add_argument("--effect", type=float, metavar="X", help="the effect to detect; with lifts, 2 is 2%%")
    size.add_argument("--win-rate", type=float, metavar="SHARE", help="the share of ideas that should win, as 0.2")
    plan.add_argument("--metric", help="by default, the goal")
    plan.add_argument("--area", help="take ideas, noise and traffic from this area alone")
    plan.set_defaults(command=_weekly, name="plan")

    priors = commands.add_parser("priors", help="give each metric's normal prior, for a testing platform")
    priors.add_argument("run", metavar="RUN")
    priors.set_defaults(command=_weekly, name="priors")

    copy = commands.add_parser("copy", help="copy the notebooks to a folder, to edit or add to")
    copy.add_argument("folder", type=Path, metavar="DIR")
    copy.set_defaults(command=_copy)
    return parser


# Each command imports what it needs, so that `--help` and a usage error come back at once.


def _report(options: argparse.Namespace) -> None:
    from abtails.report.runner import build_report

    folder = build_report(
        _parameters(options.input, options.set),
        only=_split(options.only),
        formats=[] if options.format == "none" else _split(options.format),
        out=options.out,
        notebooks=options.notebooks,
    )
    print(folder)


def _review(options: argparse.Namespace) -> None:
    with _loading():
        from abtails.report.meeting import review

    print(review(options.run, options.data, out=options.out))


def _parameters(given: str | None, settings: list[str]) -> dict[str, Any]:
    from abtails.parameters.load import override
    from abtails.report.project import HOME
    from abtails.stored.run import parameters_for, read_parameters

    if given:
        return override(parameters_for(given), settings)
    # The example's goal, guardrails and labels are its company's, and mean nothing for any other history.
    values = override(read_parameters(HOME / "params/example.yml"), settings)
    simulate = values["simulate"] if isinstance(values["simulate"], dict) else {}
    company = simulate.get("company") and simulate.keys() <= {"company", "experiments", "audited"}
    return values if company and values.get("data") is None else override({}, settings)


def _init(options: argparse.Namespace) -> None:
    from abtails.data.init.starter import starter

    found, text = starter(options.data)
    target = options.out or Path(f"{options.data.resolve().stem}.yml")
    try:
        _create(target, text)
    except OSError as error:
        raise InputError(f"Cannot write {str(target)!r}: {error.strerror}. Name another file with --out.") from None
    print(f"{found.rstrip()}\n\nCheck this parameter file, then give it to `abtails report`:\n{target}")


def _create(path: Path, text: str) -> None:
    """Write a new file whole, or leave none: a part of one would block the next try."""
    path.touch(exist_ok=False)
    try:
        path.write_text(text, "utf-8")
    except BaseException:
        path.unlink()
        raise


def _weekly(options: argparse.Namespace) -> None:
    with _loading():
        from abtails.stored import commands
        from abtails.tables import terminal

    readable = {"score": terminal.scores, "plan": terminal.plans, "priors": terminal.priors}[options.name]
    given = {key: value for key, value in vars(options).items() if key not in ("command", "name")}
    terminal.answer(lambda: getattr(commands, options.name)(**given), readable)


@contextlib.contextmanager
def _loading() -> Iterator[None]:
    """Keep the garbage collector off the libraries' objects, now and at exit. They live as long as the process, and
    searching them takes a good part of a short command's time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _copy(options: argparse.Namespace) -> None:
    from abtails.report.project import Project

    Project.open().copy_to(options.folder)
    print(options.folder)


def _split(names: str) -> list[str]:
    return [name.strip() for name in names.split(",") if name.strip()]
