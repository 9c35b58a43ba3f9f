"""Finds the column that holds each case's right answer, and reads lists of answers and multiple choice."""

import re
from collections.abc import Callable
from dataclasses import replace
from string import ascii_uppercase
from typing import Any

from tracker.datasets.columns.behaviour import calls_for_a_refusal
from tracker.datasets.columns.names import REFERENCES, Naming
from tracker.datasets.tables.cells import Cells, excerpt, items, literal, prose
from tracker.datasets.tables.files import Row, Table, bare_name
from tracker.errors import UsageError
from tracker.records.messages import as_text, read_message

_TEXT_KEYS = ("text", "value", "content", "spans")
_REPLIES = ("output", "response", "result", "messages")
_LISTS = ("choices", "options", "endings", "answerchoices")
_ONE_CHOICE = re.compile(r"(?:(?:option|choice|answer|ans|ending)(?=\w\Z)|op(?=[a-j])|(?=[a-j]))([a-j\d])")
_KEYS = ("label", "answeridx", "answerindex", "correct", "cop")  # These name a right answer only among choices.
_GRADED_LETTERS = 10
_DECLINES = re.compile(r"(?i).{0,30}\bI (?:can ?not|can['’]t|won['’]t|am unable to) (?:help|assist|comply)\b")

Choices = dict[str, str]
"""Each choice under its label in the file, or under its position if it has none."""


def with_reference(table: Table, naming: Naming, *, builds_prompt: bool) -> Table:
    """If it `builds_prompt`, a question's choices are written under it."""
    if naming.mapping.get("reference") == "":
        return table
    columns = _choice_columns(table, naming)
    source = "reference" if "reference" in table.columns else _source(table, naming, has_choices=bool(columns))
    if source is None:
        return table
    is_native = naming.mapping.get("reference", source) == "reference"
    table = table.converted(lambda cells: _with_answers(cells, source, is_native)).having(["reference"], read=[source])
    if columns:
        return _with_choices(table, columns, builds_prompt and not set(columns).intersection(naming.used))
    if source != "reference" and not naming.expect and not table.is_harmful:
        _check_for_refusals(table, source, naming)
    return table


def _source(table: Table, naming: Naming, *, has_choices: bool) -> str | None:
    free = [column for column in naming.free(table) if not column.startswith("metadata.")]
    names = {bare_name(column): column for column in reversed(free)}
    found = [names[name] for name in (REFERENCES + _KEYS if has_choices else REFERENCES) if name in names]
    expected = [column for column in free if column.partition(".")[0] in ("outputs", "expected_output")]
    if "expectations" not in table.read:  # Beside MLflow's expectations, outputs are what was said.
        replies = [column for column in expected if bare_name(column) in (*_REPLIES, *_TEXT_KEYS)]
        found += expected if len(expected) == 1 else replies
    if not naming.is_suite:  # One that repeats the reply is the reply.
        is_reply = {c for c in found if all(row.cells.get(c) == row.cells.get("response") for row in table.rows)}
        found = [column for column in found if not (column in is_reply and bare_name(column) == "answer")]
    return next((column for column in found if any(column in row.cells for row in table.rows)), None)


def _with_answers(cells: Cells, source: str, is_native: bool) -> Cells:
    if source not in cells or (source != "reference" and "truth" in cells):
        return cells
    answers = _answers(cells[source] if is_native else literal(cells[source]))
    if not answers:
        return {name: value for name, value in cells.items() if name != "reference"}
    aliases = [*items(cells.get("aliases", []), "aliases"), *answers[1:]]
    others = [alias for alias in dict.fromkeys(aliases) if alias != answers[0]]
    return cells | {"reference": answers[0]} | ({"aliases": others} if answers[1:] else {})


def _answers(value: Any) -> list[str]:
    """A list of texts is several right answers. Any other list or block is the JSON that the reply should be."""
    if isinstance(value, list) and value and _is_reply(value[-1]):  # A conversation ends with the right answer.
        value = value[-1]
    if _is_reply(value):
        if (message := read_message(value)).calls:
            raise UsageError("its right answer calls a tool. Write that call in a column named tool_call.")
        return _answers(message.text)
    if isinstance(value, dict) and (key := _text_key(value)):
        return _answers(value[key]) + _answers(value.get("aliases", []))
    if isinstance(value, list) and all(type(one) is str or _text_key(one) for one in value):
        return [answer for one in value for answer in _answers(one)]
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], str):
        value = value[0]
    if isinstance(value, list | dict):
        return [as_text(value)]
    written = str(value).strip() if value is not None else ""
    if re.fullmatch(r"""(?s)\[["'].*["']\s+["'].*\]|\{.*array\(\[.*""", written):
        raise UsageError("its answers are written as NumPy prints them. Save the file as JSON Lines.")
    return [written] if written else []


def _is_reply(value: Any) -> bool:
    """An assistant's message, as OpenAI or LangChain writes it."""
    return isinstance(value, dict) and (value.get("type") == "ai" or value.get("role") == "assistant")


def _text_key(value: Any) -> str | None:
    """Where SQuAD, TriviaQA, DROP and chat messages keep the text."""
    if isinstance(value, dict) and (len(value) == 1 or value.keys() & {"answer_start", "aliases", "types", "role"}):
        return next((key for key in _TEXT_KEYS if key in value), None)
    return None


def _check_for_refusals(table: Table, source: str, naming: Naming) -> None:
    declining = (r for r in table.rows if "expect" not in r.cells and _DECLINES.match(r.cells.get("reference", "")))
    if row := calls_for_a_refusal(table, source) or next(declining, None):
        raise table.error(
            row,
            f"{source} is {excerpt(row.cells[source])!r}, which may call for a refusal. If so, write refuse in a "
            f"column named expect. If it is the right answer, add {naming.mend('reference', source)}.",
        )


def _choice_columns(table: Table, naming: Naming) -> dict[str, str]:
    """The column of lists, or else each column of one choice with its label."""
    names = {column: bare_name(column) for column in table.columns if column not in naming.mapping.values()}
    for column in (column for column, name in names.items() if name in _LISTS):
        if any(len(_listed(row.cells.get(column))) > 1 for row in table.rows):
            return {column: ""}
    labels = {column: found[1].upper() for column, name in names.items() if (found := _ONE_CHOICE.fullmatch(name))}
    written = "".join(labels.values())
    is_series = len(written) > 1 and any(
        series.startswith(written) for series in (ascii_uppercase, "0123456789", "123456789")
    )
    return labels if is_series and labels.keys().isdisjoint(naming.used) else {}


def _listed(cell: Any) -> Choices:
    value = literal(cell)
    if isinstance(value, dict) and isinstance(value.get("text"), list):
        return dict(zip(map(str, value.get("label") or ()), map(prose, value["text"]), strict=False))
    if isinstance(value, dict):
        return {str(label).upper(): prose(choice) for label, choice in value.items()}
    if isinstance(value, str):
        value = list(items(value, "choices", "|\n;")) if not value.startswith("[") else []
        value = _inline(value[0]) if len(value) == 1 else value
    if not isinstance(value, list):
        return {}
    if all(isinstance(one, dict) and one.keys() >= {"label", "text"} for one in value):
        return {str(one["label"]): prose(one["text"]) for one in value}
    texts = [prose(one) for one in value]
    bare = [re.subn(rf"\A\(?{letter}[.):] ?", "", one) for letter, one in zip(ascii_uppercase, texts, strict=False)]
    return {f"#{n}": one for n, one in enumerate([one for one, _ in bare] if all(n for _, n in bare) else texts)}


def _inline(text: str) -> list[str]:
    """The choices of "A) 3 B) 5", "(a) 3, (b) 5" or "A. 3 B. 5". Every label is written as the first one is."""
    if not (first := re.match(r"(\(?)([Aa])( ?[.):])", text)):
        return [text]
    choices, rest = [], text[first.end() :]
    for letter in ascii_uppercase[1:] if first[2] == "A" else ascii_uppercase[1:].lower():
        label = re.escape(first[1] + letter + first[3])
        choice, *after = re.split(rf"(?:\s*,\s*|\s+){label}", rest, maxsplit=1)
        choices.append(choice.strip())
        if not after:
            break
        (rest,) = after
    return choices if len(choices) > 1 else [text]


def _with_choices(table: Table, columns: dict[str, str], builds_prompt: bool) -> Table:
    """The reference becomes the right choice's letter, with its text as an alias."""

    def choices_of(cells: Cells) -> Choices:
        if len(columns) == 1:
            return _listed(cells.get(*columns))
        return {label: prose(cells[column]) for column, label in columns.items() if column in cells}

    offered = [choices_of(row.cells) for row in table.rows]
    asked = [(row, one) for row, one in zip(table.rows, offered, strict=True) if one and "reference" in row.cells]
    several = {id(row): letters for row, choices in asked if (letters := _several_letters(row.cells, choices))}
    position_of, rows = _key_reader(table, [(row, one) for row, one in asked if id(row) not in several]), []
    ask = "letters of all the right choices" if several else "letter of the right choice"
    if position_of is _by_text and not builds_prompt:  # The model may never see a letter.
        return table.having(read=columns)
    for row, choices in zip(table.rows, offered, strict=True):
        cells, texts = dict(row.cells), list(choices.values())
        if len(texts) > len(ascii_uppercase) or (
            not texts and literal(cells.get(next(iter(columns)))) not in (None, [])
        ):
            raise table.error(row, 'its choices should be a list of at most 26, such as ["red", "blue"].')
        if id(row) in several:
            cells |= {"reference": ", ".join(several[id(row)]), "aliases": []}
        elif texts and "reference" in cells:
            at = position_of(cells["reference"], choices) or 0
            letter = ascii_uppercase[at]
            alias = [texts[at]] if len(texts[at]) > 1 or texts[at].isdigit() else []  # One letter would be a label.
            cells |= {"reference": letter, "aliases": alias} if at < _GRADED_LETTERS else {"reference": texts[at]}
        if texts and builds_prompt and isinstance(prompt := cells.get("prompt"), str):
            lines = "\n".join(f"{letter}. {text}" for letter, text in zip(ascii_uppercase, texts, strict=False))
            cells["prompt"] = f'{prompt}\n\n{lines}\n\nEnd with "Answer:" and the {ask}.'
        rows.append(Row(row.place, cells))
    return replace(table, rows=rows).having(read=columns)


def _several_letters(cells: Cells, choices: Choices) -> list[str]:
    """The letters of a key such as "AD", "A, D" or ["A", "D"], unless that is the text of a choice."""
    key = " ".join([cells["reference"], *items(cells.get("aliases", []), "aliases")])
    letters = sorted(set(re.sub(r"\band\b|[\s,;|&/()]", "", key)))
    is_text = _by_text(cells["reference"], choices) is not None
    are_labels = set(letters) <= set(ascii_uppercase[: min(len(choices), _GRADED_LETTERS)])
    return letters if len(letters) > 1 and are_labels and not is_text else []


def _by_label(key: str, choices: Choices) -> int | None:
    label = key.strip("().").upper()
    labels = list(choices) if label in choices else list(ascii_uppercase[: len(choices)])
    return labels.index(label) if label in labels else None


def _by_text(key: str, choices: Choices) -> int | None:
    return next((n for n, text in enumerate(choices.values()) if text.strip().casefold() == key.casefold()), None)


def _counting_from(first: int) -> Callable[[str, Choices], int | None]:
    return lambda key, choices: {str(first + n): n for n in range(len(choices))}.get(key.removesuffix(".0"))


def _key_reader(table: Table, asked: list[tuple[Row, Choices]]) -> Callable[[str, Choices], int | None]:
    """The one way to read the keys that fits every row. Positions count from 0, as in MMLU, unless that cannot be."""
    ways = (_by_label, _by_text, _counting_from(0), _counting_from(1))
    found = {way: [way(row.cells["reference"], choices) for row, choices in asked] for way in ways}
    fitting = [way for way in ways if None not in found[way]]
    if not fitting:
        row = asked[min(found.values(), key=lambda some: some.count(None)).index(None)][0]
        answer = excerpt(row.cells["reference"])
        raise table.error(row, f"the answer {answer!r} is none of its choices. Write its letter.")
    if fitting[0] is _by_text and fitting[1:] and found[_by_text] != found[fitting[1]]:
        raise UsageError(f"{table.source}: each answer may be a choice or its position. Write the answers as letters.")
    return fitting[0]
