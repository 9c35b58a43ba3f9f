"""A Python target is identified by what it reads, whatever `watch` says."""

from pathlib import Path

import pytest
from model_server import ANSWER
from support import prompts

import tracker

# What the function returns, the files at first, and the edit after which it must say "new".
READS = {
    "import": ("__import__('wo' + 'rds').TEXT", {"words.py": "TEXT = 'old'"}, {"words.py": "TEXT = 'new'"}),
    "template": (
        "jinja2.Environment(loader=jinja2.FileSystemLoader('t')).get_template(prompt[:4] + '.j2').render()",
        {"t/bill.j2": "old"},
        {"t/bill.j2": "new"},
    ),
    "missing file": ("'new' if Path(prompt[:4] + '.off').exists() else 'old'", {}, {"bill.off": ""}),
    "listing": ("max(os.listdir('kb'))[2:]", {"kb/1-old": ""}, {"kb/2-new": ""}),
    "shadowed module": (
        "getattr(__import__('color' + 'sys'), 'TEXT', 'old')",
        {},
        {"colorsys.py": "TEXT = 'new'"},
    ),
    "missing submodule": (
        "'new' if importlib.util.find_spec('app.ex' + 'tra') else 'old'",
        {"app/__init__.py": ""},
        {"app/extra.py": ""},
    ),
    "program": (
        "subprocess.check_output('cat data/*', shell=True, text=True)",
        {"data/a.py": "old"},
        {"data/a.py": "new"},
    ),
    "compiled library": (
        "pyarrow.OSFile(os.path.join('data', 'kb.bin')).read().decode()",
        {"data/kb.bin": "old"},
        {"data/kb.bin": "new"},
    ),
    "variable": ("os.environ.get('BOT_WORD', 'old')", {}, {"$BOT_WORD": "new"}),
    "library": (
        "__import__('words').TEXT",
        {
            "$PYTHONPATH": "lib/site-packages",
            "lib/site-packages/words.py": "TEXT = 'old'",
            "lib/site-packages/words.dist-info/RECORD": "words.py,,",
            "lib/site-packages/words.dist-info/METADATA": "Name: words\nVersion: 1",
        },
        {
            "lib/site-packages/words.py": "TEXT = 'new'",
            "lib/site-packages/words.dist-info/METADATA": "Name: words\nVersion: 2",
        },
    ),
}


def start(workspace, returns, **target):
    libraries = [name for name in ("jinja2", "pyarrow", "sqlite3", "urllib.request") if name in returns]
    imports = ", ".join(["importlib.util", "os", "subprocess", *libraries])
    workspace.write("bot.py", f"import {imports}\nfrom pathlib import Path\ndef reply(prompt):\n    return {returns}")
    workspace.write_csv("cases.csv", prompts(billing=1))
    workspace.configure(target={"python": "bot:reply", **target}, suites=["cases.csv"])


def said():
    """The reply, and whether the function was called for it."""
    (observation,) = tracker.run(tracker.Project()).observations
    return observation.response, not observation.cached


@pytest.fixture
def put(workspace, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # Python itself misses an edit within the second.

    def write(files):
        for name, text in files.items():
            if name.startswith("$"):
                monkeypatch.setenv(name[1:], text)
            else:
                workspace.write(name, text)

    return write


@pytest.mark.parametrize(("returns", "files", "edit"), READS.values(), ids=READS)
def test_no_reply_outlasts_what_it_rests_on(workspace, put, returns, files, edit):
    start(workspace, returns, watch=["bot.py"])
    put(files)
    assert said() == ("old", True)
    put(edit)
    assert said() == ("new", True)


def test_with_no_watch_what_it_does_not_read_costs_no_call(workspace, put):
    start(workspace, "open('calls.log', 'a').write('.') and os.environ['BOT_TOKEN'] and open('.env').read()[5:8]")
    put({".env": "WORD=old\nAPI_KEY=first", "$BOT_TOKEN": "first"})
    assert said() == ("old", True)
    put({"README.md": "Hello.", "other.py": "", "$UNREAD": "1", "$BOT_TOKEN": "next", ".env": "WORD=old\nAPI_KEY=next"})
    assert said() == ("old", False)
    put({"uv.lock": "", ".env": "WORD=new"})
    assert said() == ("new", True)


def test_a_function_that_calls_a_service_is_asked_again_unless_that_is_its_provider(workspace, server, put):
    request = f"urllib.request.Request({server.url!r}, b'{{}}', {{'Content-Type': 'application/json'}})"
    start(workspace, f"urllib.request.urlopen({request}).read() and {ANSWER!r}", watch=["bot.py"])
    assert [said()[1], said()[1]] == [True, True]
    put({"bot.py": f"{Path('bot.py').read_text()}\nos.environ['OPENAI_BASE_URL'] = {server.base!r}"})
    assert [said()[1], said()[1]] == [True, False]


def test_a_database_that_it_writes_to_is_its_memory(workspace):
    add = "'create table if not exists t (a); insert into t values (1)'"
    start(
        workspace,
        f"'turn %d' % sqlite3.connect('a.db').executescript({add}).execute('select count() from t').fetchone()",
    )
    first, second = (tracker.run(tracker.Project()) for _ in range(2))
    assert [run.observations[0].response for run in (first, second)] == ["turn 1", "turn 2"]
    assert first.version.is_same(second.version)


def test_an_edit_in_the_middle_of_a_run_is_no_version(workspace):
    edit = "os.system('echo new > word.txt')"
    start(workspace, f"[Path('word.txt').read_text(), {edit}][0]", version="1")
    workspace.write("word.txt", "old")
    assert [said(), said()] == [("old", True), ("new", True)]


def test_no_file_that_may_hold_a_secret_is_kept(workspace, put):
    secret = {
        ".env": "A=1",
        "keys.json": "{}",
        "known.txt": "the-real-key-123",
        "typed.py": "TOKEN = 'abcdefgh12345678'",
    }
    start(workspace, f"[open(name).read() for name in {[*secret, 'plain.txt']}][-1]")
    put(secret | {"plain.txt": "old", "$BOT_KEY": "the-real-key-123"})
    said()
    kept = {path.read_text() for path in Path(".tracker/code").iterdir()}
    assert kept == {"old", Path("bot.py").read_text()}


def test_shards_that_read_different_files_are_one_version_and_edited_ones_are_not(workspace, put):
    start(workspace, "Path('kb', prompt).read_text() + open('both').read()", watch=["bot.py"])
    workspace.write_csv("cases.csv", prompts(billing=2))
    put({"kb/billing 0": "a", "kb/billing 1": "b", "both": "old"})
    assert [workspace.tracker("run", "--shard", f"{n}/2").code for n in (1, 2)] == [0, 0]
    assert {"kb/billing 0", "kb/billing 1"} < workspace.tracker("merge", "--json").json["version"]["watched"].keys()
    put({"both": "new"})
    workspace.tracker("run", "--shard", "2/2")
    assert "different versions" in workspace.tracker("merge").err
