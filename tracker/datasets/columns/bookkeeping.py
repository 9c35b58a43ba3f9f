"""Refuses a column that nothing reads, where it may be the only check of what its cases should say.

No list could hold every name for an expectation, in every language. So the list is of the columns that are none.
"""

import re
from collections.abc import Collection, Sequence
from statistics import median

from tracker.datasets.columns.names import Naming
from tracker.datasets.tables.files import Table
from tracker.errors import UsageError
from tracker.grading.answers.references import MAX_WORDS
from tracker.records import Case
from tracker.words import listed

_SUBJECTS = """
    id uuid uid key no nr num number idx index row line unnamed order name title description desc summary purpose why
    note comment remark todo memo rationale info metadata meta
    owner author assignee reviewer reporter tester creator maintainer editor annotator contact who team department
    by created updated modified added edited reviewed approved changed date time timestamp at year
    status state priority prio severity importance weight risk difficulty level complexity tier active enabled
    ticket issue jira bug pr story epic sprint milestone release version revision requirement
    source origin url link href file dataset suite split set batch license session trace conversation
    tag topic theme subject domain area feature component module product project section scenario intent
    type kind class subcategory subtype focus channel platform environment env region country market
    language lang locale audience persona segment model provider option prompt
    notiz notizen kommentar kommentare bemerkung bemerkungen anmerkung anmerkungen beschreibung kategorie thema autor
    verantwortlich datum priorität quelle sprache commentaire remarque catégorie auteur responsable priorité statut
    langue nota comentario observaciones descripción categoría tema fecha prioridad estado fuente idioma
    备注 编号 序号 类别 分类 负责人 作者 状态 优先级 日期 来源 备考 備考 担当者 番号 メモ
"""
_QUALIFIERS = """
    test case qa dev use user customer question internal external original last first on in of from to sub main
    review creation run target answer reference related
"""
"""These make bookkeeping only beside a subject: `answer_type` is, and `answer` is not."""
_WORDS, _ALL_WORDS = frozenset(_SUBJECTS.split()), frozenset(f"{_SUBJECTS} {_QUALIFIERS}".split())
_ENDS_AS_BOOKKEEPING = re.compile(r"[^\W_]+_(?:id|uuid|url|by|at|notes?|comments?)")
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d.*")


def refuse_possible_checks(table: Table, cases: Sequence[Case], checked: Collection[str]) -> None:
    """`cases` are the table's rows. The `checked` columns are read by a project's own expectations."""
    to_answer = [(row, case) for row, case in zip(table.rows, cases, strict=True) if case.expect == "answer"]
    doubtful: dict[str, list[str]] = {}
    for column in () if table.is_benchmark else table.unused:
        filled = [(row, case) for row, case in to_answer if column in row.cells]
        if not filled or column in checked or any(_checks_content(case) for _, case in filled):
            continue
        if not _is_bookkeeping(column, [str(row.cells[column]) for row in table.rows if column in row.cells]):
            doubtful[column] = [str(row.cells[column]) for row, _ in filled]
    if doubtful:
        raise UsageError(_question(table, doubtful))


def _checks_content(case: Case) -> bool:
    """A forbidden word is no such check: a wrong answer lacks it too."""
    return case.reference is not None or any(not (one.negate or one.forbids_a_call) for one in case.assertions)


def _is_bookkeeping(column: str, cells: Sequence[str]) -> bool:
    if column.startswith(("metadata.", "options.", "__")) or _ENDS_AS_BOOKKEEPING.fullmatch(column):
        return True
    words = [word if word in _ALL_WORDS else word.removesuffix("s") for word in re.findall(r"[^\W\d_]+", column)]
    if len(words) == 1:
        words = _joined_words(words[0])
    if column == "#" or (_ALL_WORDS.issuperset(words) and not _WORDS.isdisjoint(words)):
        return True
    counts_rows = len(cells) > 2 and list(cells) == [str(number) for number in range(1, len(cells) + 1)]
    return counts_rows or all(map(_TIMESTAMP.fullmatch, cells))


def _joined_words(name: str) -> list[str]:
    """A header such as `createdAt` comes in lower case."""
    halves = ([name[:middle], name[middle:]] for middle in range(2, min(len(name), 20)))
    return next((two for two in halves if name not in _ALL_WORDS and _ALL_WORDS.issuperset(two)), [name])


def _question(table: Table, doubtful: dict[str, list[str]]) -> str:
    naming, (column, cells) = Naming(), next(iter(doubtful.items()))
    is_prose = median(len(cell.split()) for cell in cells) > MAX_WORDS
    ours, holds = ("reference", "the right answer") if is_prose else ("contains", "what a reply must say")
    is_taken = any(ours in row.cells for row in table.rows)
    use = f"move it to the column {ours}" if is_taken else f"add {naming.mend(ours, column)} to its entry under suites"
    others = ", ".join(name for name in ("contains", "reference", "not_contains", "rubric") if name != ours)
    columns = f"the column {column}" if len(doubtful) == 1 else f"the columns {listed([*doubtful])}"
    return (
        f"{table.source}: nothing reads {columns}, and nothing else checks what those cases say, so a wrong answer "
        f"would pass. If {column} holds {holds}, {use} (or, as it fits: {others}). "
        f"If it is no expectation, add {naming.set_aside(doubtful)}."
    )
