"""Build the report for `quarto render`, with any `-P KEY:VALUE` and `--execute-params FILE` that it was given.

Quarto hands its parameters only to a document that it executes, so they are read from its command line.
"""

import argparse
import sys

import psutil

from abtails.cli import main


def report_arguments(quarto: list[str]) -> list[str]:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-P", "--execute-param", action="append", default=[])
    parser.add_argument("--execute-params", nargs=1, default=[])
    given, _ = parser.parse_known_args(quarto)
    return ["report", *given.execute_params, *(f"--set={each.replace(':', '=', 1)}" for each in given.execute_param)]


if __name__ == "__main__":
    sys.exit(main(report_arguments(psutil.Process().parent().cmdline())))
