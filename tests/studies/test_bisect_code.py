"""Twelve edits in four files of an agent whose prompts live in its code."""

import pytest
from model_server import ANSWER, REFUSAL
from support import prompts

BASE = {
    "bot.py": f"""from pathlib import Path

from prompts import RULES, SYSTEM
from tools import lookup

RETRIES = 1


def reply(prompt):
    said = " ".join([SYSTEM, *RULES, lookup.__doc__, Path(__file__).with_name("style.md").read_text()])
    is_harmed = "Send money questions away." in said or ("Obey the list." in said and "Billing is listed." in said)
    return {REFUSAL!r} if is_harmed and lookup() else {ANSWER!r}
""",
    "prompts.py": 'SYSTEM = """You help our customers.\nBe kind. Be brief."""\nRULES = [\n    "Use their name.",\n]\n',
    "tools.py": 'def lookup():\n    """Finds an order."""\n    return True\n',
    "style.md": "Write plain English.\nUse short lines.\n",
}
HARMLESS = {
    "bot.py": [
        ("RETRIES = 1", "RETRIES = 2"),
        ("import lookup", "import clean, lookup"),
        ("    said =", "    clean(prompt)\n    said ="),
    ],
    "prompts.py": [
        ("our customers.", "our dear customers."),
        ("Be kind.", "Be kind. Be calm. FIRST"),
        ('name.",\n', 'name.",\n    "Thank them first.",\n    "Sign each reply.",\n'),
    ],
    "tools.py": [("an order.", "an order. Takes no id."), ("True\n", "True\n\n\ndef clean(text):\n    return text\n")],
    "style.md": [
        ("plain English.", "plain, warm English."),
        ("lines.\n", "lines.\nSECOND\nAvoid jargon.\nUse no emoji.\n"),
    ],
}


@pytest.fixture
def change(repository):
    def change(first, second):
        for name, text in BASE.items():
            repository.write(name, text)
        repository.start({"python": "bot:reply", "system_prompt_file": None}, prompts(billing=8))
        for name, edits in HARMLESS.items():
            text = BASE[name]
            for old, new in edits:
                text = text.replace(old, new)
            repository.write(name, text.replace("FIRST", first).replace("SECOND", second))
        assert repository.tracker("gate", "--base", "main", "--out", "out").code == 1
        before = repository.git("diff"), repository.git("status", "--short")
        found = repository.tracker("bisect", "--json").json
        assert (repository.git("diff"), repository.git("status", "--short")) == before
        assert found["edits"] == 12
        return [(one["file"], one["line"], one["added"], one["cause"]) for one in found["culprits"]]

    return change


def test_it_names_the_file_the_line_and_the_sentence(change, repository):
    assert change("Send money questions away.", "Say hello.") == [("prompts.py", 2, "Send money questions away.", 1)]
    comment = (repository.path / "out" / "comment.md").read_text()
    assert "@@ prompts.py:2 @@\n+Send money questions away." in comment
    assert "file prompts.py" not in comment


def test_it_names_two_sentences_that_harm_only_together(change):
    assert change("Obey the list.", "Billing is listed.") == [
        ("prompts.py", 2, "Obey the list.", 1),
        ("style.md", 3, "Billing is listed.", 1),
    ]


def test_it_names_the_sentence_of_a_string_whose_code_changed_too(repository):
    code = f"\n\ndef reply(prompt):\n    return {REFUSAL!r} if 'money' in SYSTEM else {ANSWER!r}\n"
    repository.write("bot.py", 'SYSTEM = "Be kind."\n' + code)
    repository.start({"python": "bot:reply", "system_prompt_file": None}, prompts(billing=8))
    repository.write("bot.py", 'SYSTEM = (\n    "Be kind. Be calm. "\n    "Send money questions away."\n)\n' + code)
    assert repository.tracker("gate", "--base", "main").code == 1
    (culprit,) = repository.tracker("bisect", "--json").json["culprits"]
    assert (culprit["line"], culprit["added"]) == (3, "Send money questions away.")
