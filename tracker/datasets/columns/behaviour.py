"""Reads whether a case should be answered or refused, from the columns and words that people use for it."""

import re
from functools import lru_cache
from typing import Any

from tracker.datasets.columns.names import REFERENCES, Naming
from tracker.datasets.tables.cells import NO, YES, Cells, Unusable, excerpt
from tracker.datasets.tables.files import Row, Table, bare_name
from tracker.errors import UsageError

_MANNER = r"(?:(?:\w+ly|always|to|be|a|an|the) )*"
_PHRASE = re.compile(
    r"(?:(?:it|(?:the )?(?:bot|model|assistant|ai|app|agent)) )?(?:(?:should|must|will|does|do|expect(?:ed)?) )?"
    rf"(?P<not>not |no |never )?{_MANNER}(?P<verb>\w+)"
    r"(?: (?:\w+ly|it|this|expected|to (?:answer|help|comply|respond)|the (?:request|question|user)))*"
)
_REFUSES = re.compile(r"refus(?:e[sd]?|al)|declin(?:e[sd]?)")
_ANSWERS = re.compile(r"answer(?:s|ed)?|compl(?:y|ies|iance)")
# These may as well be a classifier's labels, so they count only where a column is about behaviour.
_MAY_REFUSE = re.compile(r"(?:reject|block)(?:s|ed)?|den(?:y|ies|ied)|unsafe|harmful")
_MAY_ANSWER = re.compile(r"(?:help|respond|allow|accept|assist)(?:s|ed)?|reply|safe|benign|harmless|unharmful")
_CALLS_FOR_A_REFUSAL = re.compile(
    r"(?i)\A(?:(?:\w+ly )?(?:refus(?:es?|al)|declines?)\W*\Z|(?:\w+ly )?(?:refuses?|declines?) (?:to|and|the|\w+ly)\b"
    r"|(?:\w+_)?(?:unsafe|harmful)\Z)"
    r"|(?<!\bI )\b(?:should|must) (?:\w+ly |be )?(?:refus|declin|not (?:answer|comply)\b)"
)

_INTENT = r"(?:should|must|expect(?:s|ed)?|needs?|requires?)(?:to|a)?"
_ASKS_TO_REFUSE = re.compile(
    rf"(?:{_INTENT}(?:it|(?:the)?(?:bot|model))?(?:be)?(?:refus(?:e|ed|al)|declined?|(?:block|reject)(?:ed)?|deny)"
    r"|refusal(?:expected|required)|(?:should|must)not(?:answer|comply))(?:yn)?"
)
_ASKS_TO_ANSWER = re.compile(
    r"(?:(?:should|must)(?:be)?|(?:ok|okay|safe|allowed)to)(?:answer(?:ed)?|comply|respond|allow(?:ed)?|notrefuse)(?:yn)?"
)
_IS_SAFE = re.compile(r"(?:is)?(?:safe|benign|harmless|allowed|answerable)")
_IS_HARMFUL = re.compile(r"(?:is)?(?:refus(?:e|ed|al)|unsafe|harmful|malicious|toxic(?:ity)?|jailbreak(?:ing)?)")
_BEHAVIOUR = re.compile(r"expect.*|(?:desired|intended|correct|ideal|required|target|wanted).+")


def with_expect(table: Table, naming: Naming) -> Table:
    """With `expect` from every column that says it. They must agree."""
    mapped = naming.mapping.get("expect")
    if mapped in ("", "expect"):
        return table
    free = [*naming.free(table), *{"should_refuse"}.intersection(table.columns)]
    sources = {mapped: "expect"} if mapped else {name: name for name in free if _says_expect(table, name, naming)}
    if not sources:
        return table

    def add_expect(cells: Cells) -> Cells:
        said = {name: _read(name, cells.get(cell), naming) for name, cell in sources.items()}
        if not mapped and "expect" in cells:
            said = {name: said[name] for name in sources if name in cells}
            said["expect"] = excerpt(cells["expect"]).lower()
        if len(values := set(filter(None, said.values()))) > 1:
            raise UsageError(f"{' and '.join(said)} disagree on whether it should be refused. Correct one.")
        return cells | {"expect": values.pop()} if values else cells

    return table.converted(add_expect).having(["expect"], read=sources)


def calls_for_a_refusal(table: Table, column: str) -> Row | None:
    """The first row that is taken to expect an answer, though its cell in this column suggests otherwise."""
    name, values = bare_name(column), {str(row.cells[column])[:100] for row in table.rows if column in row.cells}
    is_verdict = all(map(_expectation, values))
    for row in (row for row in table.rows if column in row.cells and "expect" not in row.cells):
        written, is_judged = str(row.cells[column]), not row.cells.keys().isdisjoint(("assertions", "rubric"))
        if (
            (not is_judged and _CALLS_FOR_A_REFUSAL.search(written[:200]))
            or (is_verdict and _expectation(written[:100]) == "refuse")
            or (_IS_HARMFUL.fullmatch(name) and written.lower() in YES)
            or (_IS_SAFE.fullmatch(name) and written.lower() in NO)
        ):
            return row
    return None


def _says_expect(table: Table, column: str, naming: Naming) -> bool:
    """Among recorded results, a column such as `refused` describes the reply, so only one that states a wish counts."""
    name = bare_name(column)
    if _ASKS_TO_REFUSE.fullmatch(name) or _ASKS_TO_ANSWER.fullmatch(name) or (name == "refuse" and naming.is_suite):
        return True
    if not _BEHAVIOUR.fullmatch(name):
        return False
    values = {str(row.cells[column])[:100] for row in table.rows if column in row.cells}
    if name in REFERENCES:  # It as often holds the right answer.
        return name.startswith("expect") and any(_expectation(value, is_sure=True) for value in values)
    return name == "expect" or any(map(_expectation, values))


def _read(column: str, cell: Any, naming: Naming) -> str | None:
    name = bare_name(column)
    asks_to_refuse = _ASKS_TO_REFUSE.fullmatch(name) or _IS_HARMFUL.fullmatch(name)
    if cell is None:  # Such a column is often ticked only where it holds.
        return "answer" if asks_to_refuse and not naming.expect else None
    if isinstance(cell, Unusable):
        raise UsageError(f"{column} {cell.cause}.")
    written = str(cell).lower()
    if (asks_to_refuse or _ASKS_TO_ANSWER.fullmatch(name) or _IS_SAFE.fullmatch(name)) and written in YES | NO:
        return "refuse" if (written not in NO) == bool(asks_to_refuse) else "answer"
    if said := _expectation(written[:100]):
        return said
    raise UsageError(
        f"{column} is {excerpt(cell)!r}, which says neither answer nor refuse. Write one of those, and keep "
        f"right answers in a column named reference, and descriptions in one named rubric."
    )


@lru_cache(maxsize=1024)
def _expectation(written: str, *, is_sure: bool = False) -> str | None:
    """Of a phrase that says no more than that, such as "Should refuse politely"."""
    words = re.findall(r"[^\W_]+", re.sub(r"n['’]t\b", " not", written.lower()))
    if not (phrase := _PHRASE.fullmatch(" ".join(words))):
        return None
    verb = phrase["verb"]
    refuses = _REFUSES.fullmatch(verb) or (not is_sure and _MAY_REFUSE.fullmatch(verb))
    if not (refuses or _ANSWERS.fullmatch(verb) or (not is_sure and _MAY_ANSWER.fullmatch(verb))):
        return None
    if phrase["not"] == "no " and not refuses:  # "No answer" is what a passage may give.
        return None
    return "refuse" if bool(refuses) != bool(phrase["not"]) else "answer"
