"""What stands in place of an answer: the errors that need no traceback, and a result that is withheld."""

from dataclasses import dataclass
from typing import ClassVar, TypeVar

_T = TypeVar("_T")


class InputError(ValueError):
    """A mistake in the user's data, parameters or set-up. The message names the cause and the remedy."""


class ReportError(RuntimeError):
    """A chapter or Quarto failed, through no known mistake of the user's."""


@dataclass(frozen=True)
class Withheld:
    """Why there is no result, and what would lift that. Each is plain text in whole sentences.

    Attributes:
        reason: What is wrong with the data, or missing from it.
        remedy: What to do about it; keys and columns stand in backticks.
        verdict: Always `withheld`, so that one `match` on a part's verdict covers this case too.
    """

    verdict: ClassVar[str] = "withheld"
    reason: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.reason} {self.remedy}".strip()


def required(result: _T | Withheld) -> _T:
    """The result, for a caller who asked for it by name. If it is withheld, that is an `InputError`."""
    if isinstance(result, Withheld):
        raise InputError(str(result))
    return result
