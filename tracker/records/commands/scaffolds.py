"""What the commands that write a team's files report."""

from tracker.records.base import Record


class DrawnSuite(Record):
    """A suite that was drawn from real traffic."""

    path: str
    read: int
    """Conversations, calls or traces."""
    cases: int
    categories: dict[str, int]
    failures: int
    """Cases that had an error, a failed check or bad feedback."""
    duplicates: int
    skipped: dict[str, int]
    """How many gave no case, by the reason."""
    masked: dict[str, int]
    warnings: tuple[str, ...]


class MovedProject(Record):
    """A project that was written from another tool's configuration."""

    written: tuple[str, ...]
    configurations: tuple[str, ...]
    """One for each provider with each prompt."""
    cases: int
    lost: tuple[str, ...]
    """All that was left out, or is checked less closely."""
    needs_confirming: bool
    """Whether the suites list losses under `not_carried_over`, and so do not load yet."""
    changed: tuple[str, ...]
    environment: tuple[str, ...]
    """The variables that its models read, beside a provider's usual key."""
