"""What stands in place of a result that the history cannot support."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Withheld:
    """Why there is no result, and what would lift that. Each is plain text in whole sentences.

    Attributes:
        reason: What is wrong with the data, or missing from it.
        remedy: What to do about it; keys and columns stand in backticks.
    """

    reason: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.reason} {self.remedy}".strip()
