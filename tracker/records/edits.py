"""What differs between two versions."""

from pydantic import Field

from tracker.records.base import Record


class Edit(Record):
    """One difference, as text. A side that lacks it is empty."""

    kind: str
    """`prompt`, `parameter`, `tool`, `model` or `setting`; or in a file, `text`, `code` or the whole `file`."""
    removed: str
    added: str
    file: str | None = Field(default=None, exclude_if=lambda name: name is None)
    line: int | None = Field(default=None, exclude_if=lambda line: line is None)
    """In the candidate's file, or for what was only removed, in the baseline's."""
    cause: int = 0
    """In a bisection, edits with the same number do their harm only together."""

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file or f"the {self.kind}"
