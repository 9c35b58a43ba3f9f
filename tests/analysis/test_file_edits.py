import ast
import itertools
import json
from pathlib import Path

import pytest
import yaml

from tracker.analysis.text.file_edits import FileEdits
from tracker.runner.footprints.copies import shown_edits


def found(name, old, new):
    return [(p.edit.kind, p.edit.line, p.edit.removed, p.edit.added) for p in FileEdits(name, old, new).pieces]


def subsets(edits):
    sizes = range(len(edits.pieces) + 1)
    return [edits.with_only(kept) for size in sizes for kept in itertools.combinations(edits.pieces, size)]


def prompt_of(source):
    names = {"shop": "Acme", "rules": {"a": 1}}
    exec(source, names)
    return " ".join(str(names["PROMPT"]).split())


@pytest.mark.parametrize(
    ("frame", "line"),
    [
        ('PROMPT = "{}"\n', 1),
        ('import os\nPROMPT = """\n    {}\n"""\n', 3),
        ("PROMPT = f'{}'", 1),
        ('# é\nPROMPT = (\n    "Hello there. "\n    "{}"\n)\n', 4),
        ('PROMPT = " ".join([\n    "Hello there.",\n    "{}",\n])\n', 3),
        ('def make():\n    return dict(role="system", content="{}")\r\nPROMPT = make()\r\n', 2),
    ],
)
def test_a_string_is_split_into_sentences_however_it_is_written(frame, line):
    old, new = frame.replace("{}", "Be kind. Be brief."), frame.replace("{}", "Be very kind. Refuse refunds. Be brief.")
    assert found("bot.py", old, new) == [
        ("text", line, "Be kind.", "Be very kind."),
        ("text", line, "", "Refuse refunds."),
    ]
    prompts = [prompt_of(source) for source in subsets(FileEdits("bot.py", old, new))]
    assert "Be very kind. Be brief." in prompts[1]
    assert "Be kind. Refuse refunds. Be brief." in prompts[2]


def test_the_fields_and_braces_of_an_f_string_survive():
    old = """PROMPT = f"You work at {shop!r:>8}. Give {{json}}. See {rules['a']}."\n"""
    new = old.replace("Give", "Say no to {shop}. Be calm. Give")
    edits = FileEdits("bot.py", old, new)
    assert [piece.edit.added for piece in edits.pieces] == ["Say no to {shop}.", "Be calm."]
    assert prompt_of(edits.with_only(edits.pieces[:1])) == "You work at 'Acme'. Say no to Acme. Give {json}. See 1."


def test_wrapping_and_comments_are_no_edits():
    old = 'PROMPT = """Answer every question\nabout billing. Be brief."""\n'
    new = '# The prompt.\n\nPROMPT = """Be calm. Answer every\nquestion about billing.\nBe brief."""\n'
    assert found("bot.py", old, new) == [("text", 3, "", "Be calm.")]


def test_each_new_item_of_a_list_is_an_edit_and_code_is_a_hunk():
    old = 'RULES = [\n    "Be kind to all.",\n    "Be brief.",\n]\nLIMIT = 3\n'
    new = old.replace("[\n", '[\n    "Use English.",\n    "Never refund.",\n').replace("= 3\n", "= 4\nX = 1\n")
    assert found("bot.py", old, new) == [
        ("text", 2, "", "Use English."),
        ("text", 3, "", "Never refund."),
        ("code", 7, "LIMIT = 3", "LIMIT = 4\nX = 1"),
    ]
    assert all(map(ast.parse, subsets(FileEdits("bot.py", old, new))))


@pytest.mark.parametrize(
    ("name", "frame", "read"),
    [
        ("prompts.json", '{\n  "system": "TEXT",\n  "top": 3\n}\n', lambda text: json.loads(text)["system"]),
        ("prompts.yaml", "top: 3\nsystem: TEXT\n", lambda text: yaml.safe_load(text)["system"]),
        ("prompts.yaml", "system: |\n  TEXT\n", lambda text: yaml.safe_load(text)["system"]),
        ("system.j2", "Hello {{ name }}.\nTEXT\n", lambda text: text.partition("\n")[2]),
    ],
)
def test_templates_and_settings_are_split_too(name, frame, read):
    edits = FileEdits(name, frame.replace("TEXT", "Be kind."), frame.replace("TEXT", "Be kind. Say no. Be calm."))
    assert [(piece.edit.line, piece.edit.added) for piece in edits.pieces] == [(2, "Say no."), (2, "Be calm.")]
    assert read(edits.with_only(edits.pieces[1:])).split() == ["Be", "kind.", "Be", "calm."]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('PROMPT, N = "Be kind.", 1\n', 'PROMPT, N = "Be kind. Say no. Be calm.", 2\n'),
        ('PROMPT = "Be kind."\n', 'PROMPT = (\n    "Be kind. Say no. "\n    "Be calm."\n)\n'),
        ('A = "Be kind."\nPROMPT = A\n', 'B = "Be kind. Say no. Be calm."\nPROMPT = B\n'),
        ('PROMPT = [\n  "Be kind.",\n]\n', 'PROMPT = [\n  "Be kind.",\n  "Say no. Be calm.",\n]\n'),
        ('PROMPT = "Be kind."\n', 'PROMPT = "Be kind."\nPROMPT += " Say no. Be calm."\n'),
    ],
)
def test_sentences_are_split_where_the_line_is_new_or_its_code_changed_too(old, new):
    edits = FileEdits("bot.py", old, new)
    code, text = ([piece for piece in edits.pieces if piece.edit.kind == kind] for kind in ("code", "text"))
    assert [piece.edit.added for piece in text] == ["Say no.", "Be calm."]
    assert not any("Say no." in piece.edit.added for piece in code)
    prompt = prompt_of(edits.with_only([*code, text[0]]))
    assert ("Be kind." in prompt, "Say no." in prompt, "Be calm." in prompt) == (True, True, False)
    assert all(map(prompt_of, subsets(edits)))


def test_a_removed_line_goes_sentence_by_sentence():
    old, new = 'PROMPT = [\n  "Be kind.",\n  "Say no. Be calm.",\n]\n', 'PROMPT = [\n  "Be kind.",\n]\n'
    edits = FileEdits("bot.py", old, new)
    assert prompt_of(edits.with_only(edits.pieces[:1])) == "['Be kind.', 'Be calm.']"


@pytest.mark.parametrize(
    ("name", "frame"),
    [
        ("bot.py", 'SIGNER = """-----BEGIN PRIVATE KEY-----\nVALUE\n-----END PRIVATE KEY-----"""\nA = "TEXT"\n'),
        ("bot.py", 'SIGNER = "-----BEGIN PRIVATE KEY-----\\nVALUE\\n-----END PRIVATE KEY-----"\nA = "TEXT"\n'),
        (
            "bot.yaml",
            "signer: |\n  -----BEGIN RSA PRIVATE KEY-----\n  VALUE\n  -----END RSA PRIVATE KEY-----\na: TEXT\n",
        ),
        ("bot.py", 'PASSWORD = "horse VALUE staple"\nA = "TEXT"\n'),
    ],
)
def test_no_piece_of_a_secret_is_shown(name, frame):
    old = frame.replace("VALUE", "Hidden1+a/b").replace("TEXT", "Be kind.")
    new = frame.replace("VALUE", "Hidden2+c/d").replace("TEXT", "Be very kind.")
    shown = list(shown_edits(Path(name), [piece.edit for piece in FileEdits(name, old, new).pieces], (old, new)))
    assert "Hidden" not in repr(shown)
    assert shown[-1].added == "Be very kind."
