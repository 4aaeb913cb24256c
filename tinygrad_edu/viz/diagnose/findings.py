"""What `diagnose` returns."""

import textwrap
from dataclasses import dataclass

from ...console import printable
from ..text import visible


@dataclass(frozen=True)
class Finding:
    """One reason why a network may not be learning."""

    kind: str  # such as "dead ReLUs"
    where: str  # the tensor, and its layer
    evidence: str
    cure: str

    def __str__(self) -> str:
        return printable(f"{self.kind} at {self.where}: {self.evidence} {self.cure}")


class Findings(list[Finding]):
    """A list that prints as numbered paragraphs."""

    def __repr__(self) -> str:
        paragraphs = [
            f"{number}. {finding.kind} at {finding.where}\n"
            + "\n".join(
                textwrap.fill(part, 88, initial_indent="   ", subsequent_indent="   ")
                for part in (finding.evidence, f"Cure: {finding.cure}")
            )
            for number, finding in enumerate(self, 1)
        ]
        return printable(visible("\n".join(paragraphs))) or "No problems found."
