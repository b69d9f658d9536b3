"""The Markdown tables of docs/performance.md."""

from typing import NamedTuple

HEADER = (
    "| Job | Ours | Our peak GiB | Peer | Its time | Lead | Answers | Runs |\n" + "|---" * 8 + "|"
)


class Row(NamedTuple):
    job: str = ""
    ours: str = ""
    peak: str = ""
    peer: str = ""
    its_time: str = ""
    lead: str = ""
    answers: str = ""
    runs: str = ""
    faults: tuple[str, ...] = ()

    def with_fault(self, fault):
        return self._replace(faults=(*self.faults, f"**{fault}**"))

    def __str__(self):
        answers = "; ".join(filter(None, [self.answers, *self.faults]))
        return " ".join(f"| {' | '.join(self._replace(answers=answers)[:-1])} |".split())


def duration(seconds):
    if seconds < 0.09995:
        return f"{1000 * seconds:.3g} ms"
    return f"{seconds:.3g} s" if seconds < 100 else f"{seconds:,.0f} s"


def lead(ratio, floor):
    """A floor below 1 claims no lead, and the cell says so."""
    figure = f"{ratio:.{2 if ratio < 0.95 else 1 if ratio < 9.95 else 0}f}×"
    if floor >= 1:
        return figure
    kind = "known loss" if ratio < 0.9 else "tie" if ratio < 1.25 else "no lead claimed"
    return f"{figure} ({kind})"
