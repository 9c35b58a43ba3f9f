"""Files as people really save them."""

import csv
import io
import json
import zipfile

import openpyxl
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tracker import files
from tracker.datasets.standardising import KNOWN_COLUMNS
from tracker.datasets.tables import files as tables
from tracker.errors import UsageError

ROWS = [{"id": "007", "prompt": 'Say "hi",\nthen; stop'}, {"id": "NO", "prompt": "Où est 東京?"}]


def read(path, content=None):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return tables.read_table(path, KNOWN_COLUMNS)


def cells(table):
    return [row.cells for row in table.rows]


def delimited(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([rows[0], *(row.values() for row in rows)])
    return text.getvalue()


def workbook(**sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


def with_sheets_cut_short(content):
    damaged = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(damaged, "w") as copy:
        for name in source.namelist():
            copy.writestr(name, source.read(name)[:-150] if "worksheets/sheet2" in name else source.read(name))
    return damaged.getvalue()


FORMATS = {
    "comma.csv": delimited(ROWS),
    "excel.CSV": "\ufeff" + delimited(ROWS, ";"),
    "tabs.tsv": delimited(ROWS, "\t"),
    "list.json": json.dumps(ROWS),
    "nested.json": json.dumps({"data": {"owner": "support"}, "cases": ROWS}),
    "lines.jsonl": "\r\n\r\n".join(map(json.dumps, ROWS)),
    "cases.yaml": yaml.safe_dump({"cases": ROWS}),
    "book.xlsx": workbook(Notes=[["Read me"]], Cases=[["ID", "Prompt"], *([*row.values()] for row in ROWS)]),
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_rows(tmp_path, name):
    assert cells(read(tmp_path / name, FORMATS[name])) == ROWS


_TEXT = st.text(st.sampled_from(list("ab ,;|\t\"'\n\\é\u2028#=")), max_size=12).map(str.strip).filter(bool)
_ROW = st.builds(lambda key, text: {"id": key, "prompt": text}, _TEXT, _TEXT)


@given(st.lists(_ROW, min_size=1), st.sampled_from(",;\t|"))
def test_any_text_survives_any_separator(tmp_path_factory, rows, separator):
    assert cells(read(tmp_path_factory.getbasetemp() / "any.csv", delimited(rows, separator))) == rows


def test_an_untidy_sheet_keeps_its_row_numbers(tmp_path):
    text = "Support cases,,\n\n ID , False Answer ,Prompt\n1,, Hello \n,,\nID,False Answer,Prompt\n2,None,NA\n"
    assert [(row.place, row.cells) for row in read(tmp_path / "a.csv", text).rows] == [
        ("row 4", {"id": "1", "prompt": "Hello"}),
        ("row 7", {"id": "2", "false_answer": "None", "prompt": "NA"}),
    ]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.yaml", "- {id: 007, prompt: NO, truth: 1.10}", {"id": "007", "prompt": "NO", "truth": "1.10"}),
        ("a.json", '[{"id": 7, "truth": 1.10, "group": null}]', {"id": "7", "truth": "1.10"}),
        ("a.xlsx", workbook(S=[["id", "truth"], [7, 1879.0]]), {"id": "7", "truth": "1879"}),
    ],
    ids=["yaml", "json", "xlsx"],
)
def test_numbers_stay_as_written(tmp_path, name, content, expected):
    assert cells(read(tmp_path / name, content)) == [expected]


BROKEN = {
    "missing.csv": (None, "There is no file"),
    "a.pdf": ("text", "Save it as .csv"),
    "latin.csv": ("prompt\nOù".encode("cp1252"), "not UTF-8"),
    "wide.csv": ("prompt\nHello".encode("utf-16-le"), "not UTF-8"),
    "comma.csv": ("id,prompt\n1,Hello\n2,Hello, you", "row 3: 3 cells under 2 columns"),
    "quote.csv": ('id,prompt\n1,"Hello\n2,Bye', "row 2: a quote is out of place"),
    "twice.csv": ("prompt,Prompt\na,b", "the column prompt appears twice"),
    "cut.json": ('[\n{"prompt": ', "line 2, column"),
    "deep.json": ("[" * 100_000, "nested deeper"),
    "object.json": ('{"prompt": "a"}', "should hold a list of cases"),
    "words.yaml": ("- {prompt: a}\n- b", "item 2: expected keys and values"),
    "twice.json": ('[{"prompt": "a", "prompt": "b"}]', "the key 'prompt' appears twice"),
    "list.jsonl": ('[{"prompt": "a"}]', "Rename it to .json"),
    "long.yaml": (f"- &a {'a' * 1_000_000}\n" + "- *a\n" * 600, "aliases expand past the limit"),
    "line.jsonl": ('{"prompt": "a"}\n{oops}', "line 2"),
    "text.xlsx": ("id,prompt", "not a readable Excel workbook"),
    "damaged.xlsx": (with_sheets_cut_short(workbook(S=[["prompt"], ["a"], ["b"]])), "not a readable Excel workbook"),
    "two.xlsx": (workbook(A=[["prompt"], ["a"]], B=[["prompt"], ["b"]]), "several sheets (A, B)"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_is_named_with_its_cause(tmp_path, name):
    content, cause = BROKEN[name]
    with pytest.raises(UsageError) as error:
        read(tmp_path / name, content)
    assert name in str(error.value)
    assert cause in str(error.value)


def test_limits_are_stated(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_ROWS", 2)
    assert len(read(tmp_path / "a.csv", "prompt\na\nb").rows) == 2
    with pytest.raises(UsageError, match="more than the limit of 2 rows"):
        read(tmp_path / "a.csv", "prompt\na\nb\nc")
    monkeypatch.setattr(files, "MAX_BYTES", 10_000)
    with pytest.raises(UsageError, match="unpacks to more than"):
        read(tmp_path / "a.xlsx", workbook(S=[["prompt"], ["a" * 30_000]]))
