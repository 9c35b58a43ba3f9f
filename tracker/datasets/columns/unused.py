"""Sees to the columns that nothing reads: one that looks like an expectation is refused, and the rest are named."""

import difflib
import re
from collections.abc import Collection
from dataclasses import replace

from tracker.datasets.columns.assertions import ASSERTION_COLUMNS
from tracker.datasets.columns.behaviour import calls_for_a_refusal
from tracker.datasets.columns.names import REFERENCES, SYNONYMS, Naming
from tracker.datasets.tables.cells import NO, LocalDate, Unusable, excerpt, listed
from tracker.datasets.tables.files import Table, bare_name
from tracker.errors import UsageError
from tracker.words import counted

NOT_CARRIED_OVER = "not_carried_over"
"""The column in which `tracker init --from` lists what a converted project lacks."""

# A column's words, and the column of ours that it may be meant for. The first that fits counts.
_LOOKS = {
    ours: re.compile(rf"(?:\w+\.)?(?:{pattern})")
    for ours, pattern in {
        "not_contains": r"(?:must|should|do|does)_?(?:not|never|n_?t)_?\w+"
        r"|\w*(?:forbidden|banned|prohibited|disallowed)\w*"
        r"|(?:black|block|deny)_?list\w*|(?:\w+_to_)?avoid|not_?contain\w*|(?:must_|should_)?excludes?"
        r"|(?:never|don_?t)_(?:say|mention|include|contain)s?",
        "tool_call": r"(?:expect(?:ed|s)?|reference|required)_?(?:tool|function|action|traject)\w*"
        r"|outputs\.(?:tool|traject)\w*",
        "json_schema": r"(?:(?:expected|output|response)_)?schema",
        "scorer": r"test_list|unit_tests|entry_point|canonical_solution|instruction_id_list|checks?|assertion\w*"
        r"|expected_retrieved_context|(?:max|min)_words",
        "contains": r"(?:must|should)_?(?:contain|include|mention|say|have|cite)\w*|contains_?(?:\d+|all)"
        r"|(?:expected_|required_)?key_?(?:words?|phrases?)|required_(?:words|phrases|terms)",
        "rubric": r"\w*(?:criteria|criterion|rubrics?|guidelines?)\w*|grading_notes|reference_topics"
        r"|(?:must|should)_\w+"
        r"|(?:expect|desired|intended)\w*(?:behaviou?r|outcome|facts|tone)"
        r"|expectations?|\w+_(?:should|must)(?:_\w+)?",
        "reference": r"(?:expect(?:ed|s)?|desired|ideal|gold|golden)_\w+|expected\w+",
    }.items()
}
_ANSWER_LIKE = re.compile(
    r"(?:\w+\.)?(?:(?:\w+_)?(?:answers?|truths?|solutions?)(?:_?\d)?|correct_\w+|(?:good|best|preferred)_(?:response|reply|output)"
    r"|target_(?:value|label|text|string|response)|\w*targets?_scores|mc\d_targets)"
)
_LAST_RESORTS = ("label", "output", "correct")
# Words in their own right, though a letter or two away from a column of ours.
_NO_SLIPS = {
    "content", "contest", "message", "score", "scores", "scored", "parsed", "mode", "model_id", "container",
    "preference", "retriever", "turn", "returns", "n_turns", "tool_error",
}  # fmt: skip


def account_for(table: Table, naming: Naming, wanted: Collection[str], known: Collection[str]) -> Table:
    """The table with its `unused` columns listed. `known` names are no misspellings."""
    filled = {name for row in table.rows for name, value in row.cells.items() if value not in ([], {})}
    free = [name for name in naming.free(table) if name not in wanted]
    _refuse_slips(table, [name for name in wanted if name not in naming.mapping], {*free} - {*known, *_NO_SLIPS})
    unused = [name for name in free if name in filled]
    for column in unused:
        if naming.is_suite and not naming.expect and not table.is_harmful and "expect" not in naming.mapping:
            _refuse_refusals(table, column, naming)
        if naming.is_suite or "passed" not in table.columns:
            _refuse_lookalike(table, column, naming, _meant_for(table, column, naming))
    for key in table.beside:
        is_ours = key in wanted and key not in ("id", "category", "prompt")
        if is_ours or any(looks.fullmatch(key) for looks in _LOOKS.values()):
            raise UsageError(
                f"{table.source} has {key} beside its list of cases, where it applies to none. "
                f"Move it into each case or under defaultTest, or leave it unused with {naming.mend(key, '')}."
            )
    return replace(table, unused=(*unused, *table.beside))


def refuse_unfinished(table: Table) -> None:
    """A gate would otherwise pass for ever without checks that the team believes it has."""
    if rows := [row for row in table.rows if row.cells.get(NOT_CARRIED_OVER)]:
        lost = dict.fromkeys(excerpt(one, 300) for row in rows for one in listed(row.cells[NOT_CARRIED_OVER]))
        raise UsageError(
            f"{table.source} lists what was not carried over, under {NOT_CARRIED_OVER} in {counted(len(rows), 'case')}:"
            + "".join(f"\n- {one}" for one in list(lost)[:10])
            + f"\nReplace each, or decide to do without it. Then delete {NOT_CARRIED_OVER} from those cases."
        )


def check_cells(table: Table, exempt: Collection[str]) -> list[str]:
    """Refuses a cell such as `#REF!`, and gives a note for each column of local dates. Only columns in use matter."""
    dates: dict[str, str] = {}
    for row in table.rows:
        for name, value in row.cells.items():
            if isinstance(value, Unusable) and name not in exempt:
                raise table.error(row, f"{name} {value.cause}.")
            if isinstance(value, LocalDate) and name not in exempt:
                dates.setdefault(name, row.place)
    return [
        f"{name} has dates that each computer shows in its own way, as in {place}, so they are read as YYYY-MM-DD. "
        "Type them as text to choose the form"
        for name, place in dates.items()
    ]


def _refuse_refusals(table: Table, column: str, naming: Naming) -> None:
    is_reply = bare_name(column) in ("response", *SYNONYMS["response"])
    if not is_reply and (row := calls_for_a_refusal(table, column)):
        raise table.error(
            row,
            f"{column} is {excerpt(row.cells[column])!r}, but the case would expect an answer. If that column says "
            f"what to refuse, add {naming.mend('expect', column)}; if not, {naming.mend(column, '')}.",
        )


def _meant_for(table: Table, column: str, naming: Naming) -> str | None:
    words, name = re.sub(r"[^\w.]+", "_", column).strip("_"), bare_name(column)
    is_answered = not {"reference", "truth"}.isdisjoint(table.columns) or "reference" in naming.mapping
    needs_none = naming.expect == "refuse" or table.is_harmful
    if name in REFERENCES and (is_answered or needs_none or not naming.is_suite):
        return None
    if name in ("mustpass", "critical") or re.fullmatch(r"blocker|blocking|showstopper|mandatory|critical_\w+", words):
        return None if all(str(row.cells.get(column, "no")).lower() in NO for row in table.rows) else "critical"
    if ours := next((ours for ours, looks in _LOOKS.items() if looks.fullmatch(words)), None):
        return ours
    if column.startswith(("expectations.", "expected_output.")) or (name in ASSERTION_COLUMNS):
        return name if name in ASSERTION_COLUMNS else "rubric"
    if is_answered or needs_none or not naming.is_suite:
        return None
    is_checked = naming.expect or not {"expect", "assertions", *ASSERTION_COLUMNS}.isdisjoint(table.columns)
    is_expected = column.startswith("outputs.") and "expectations" not in table.read
    is_weak = name in _LAST_RESORTS or column.startswith("metadata.")
    is_like = name in (*REFERENCES, *_LAST_RESORTS) or _ANSWER_LIKE.fullmatch(words)
    return "reference" if is_expected or (is_like and not (is_weak and is_checked)) else None


def _refuse_lookalike(table: Table, column: str, naming: Naming, ours: str | None) -> None:
    if ours is None or naming.mapping.get(ours) == "":
        return
    if ours == "scorer":
        use = "Check it with a Python function, named in a scorer column"
    elif ours in table.columns:
        use = f"List them all under {ours}, or move it to another of the tracker's columns"
    else:
        use = f"Say what it is, as in {naming.mend(ours, column)}"
    raise UsageError(
        f"{table.source} has a column {column}, which looks like an expectation, but nothing would check it. "
        f"{use}; or leave it unused with {naming.mend(column, '')}."
    )


def _refuse_slips(table: Table, wanted: Collection[str], columns: Collection[str]) -> None:
    """A misspelt column's cases would silently get the default, or lose an assertion."""
    missing = [name for name in wanted if name not in table.columns or name in ASSERTION_COLUMNS]
    for column in (column for column in table.columns if column in columns and not column.startswith("expected")):
        for name in difflib.get_close_matches(column, missing, n=1, cutoff=0.82):
            if name in table.columns:
                raise UsageError(f"{table.source} has the columns {name} and {column}. List them all under {name}.")
            raise UsageError(
                f"{table.source} has a column {column} and none named {name}. "
                f"Rename it to {name}, or to something unlike it if it means something else."
            )
