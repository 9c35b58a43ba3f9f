"""Collects what a conversion lost, and what it changed."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from tracker.errors import UsageError
from tracker.words import listed


@dataclass
class Notes:
    """Each note has the places that it is about."""

    lost: dict[str, dict[str, None]] = field(default_factory=dict)
    to_confirm: set[str] = field(default_factory=set)
    """The lost things for which nothing stands in. The project does not load until a person has seen to them."""
    changed: dict[str, dict[str, None]] = field(default_factory=dict)
    environment: set[str] = field(default_factory=set)
    """The variables that the project reads."""

    def lose(self, place: str, what: str) -> None:
        self.to_confirm.add(what)
        self.approximate(place, what)

    def approximate(self, place: str, what: str) -> None:
        """For what is carried over in another form."""
        self.lost.setdefault(what, {})[place] = None

    def change(self, place: str, what: str) -> None:
        self.changed.setdefault(what, {})[place] = None

    @contextmanager
    def trying(self, place: str, what: str) -> Iterator[None]:
        """If the block fails, `what` is noted as left out, with the cause."""
        try:
            yield
        except UsageError as error:
            self.lose(place, f"{what} is left out: {error}")
        except (AttributeError, LookupError, TypeError, ValueError):
            self.lose(place, f"{what} is left out: it is not in a shape that promptfoo documents.")


def lines(notes: dict[str, dict[str, None]], most: int = 5) -> list[str]:
    """Each names the `most` first of its places."""
    placed = (f"{listed(list(places), most)}: {what}".removeprefix(": ") for what, places in notes.items())
    return [" ".join(line.split()) for line in placed]
