"""`tracker init --from`: a project from a promptfoo configuration."""

import json
import shutil
from pathlib import Path

import openpyxl
import promptfoo_parity as parity
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import tracker
from tracker.config import SuiteConfig
from tracker.datasets.columns.cases import make_case
from tracker.datasets.suites import read_suite
from tracker.grading.assertions.rules import check
from tracker.models import Reply

PROMPTFOO = json.loads(parity.RECORDED.read_bytes())
DIFFER = {"17-similarity": "similar no longer", "20-weights": "threshold is left out"}
QUICK = ("02-text-assertions", "06-chat", "09-variables", "11-model-graded", "12-http", "18-javascript")
BASE = {"prompts": ["Answer: {{q}}"], "providers": ["openai:gpt-4o"], "tests": [{"vars": {"q": "Why?"}}]}
KEY = "an-example-key-123"


@pytest.fixture
def move(tmp_path):
    def move(files=(), **config):
        for name, text in {**dict(files), "promptfooconfig.yaml": yaml.safe_dump(BASE | config)}.items():
            (path := tmp_path / "theirs" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        shutil.rmtree(tmp_path / "ours", ignore_errors=True)
        moved = tracker.init_from_promptfoo(path, tmp_path / "ours")
        move.text = "".join(Path(file).read_text(encoding="utf-8") for file in moved.written)
        move.config = tracker.Project(moved.configurations[0]).config
        move.cases = cases_of(tmp_path / "ours", move.config.suites[0])
        return moved

    return move


def cases_of(folder, suite):
    table = read_suite(suite, folder)
    return [make_case(table, row, "tests") for row in table.rows]


def with_assertions(*assertions, **test):
    return [{"vars": {"q": "Why?"}, "assert": list(assertions), **test}]


@pytest.mark.parametrize("name", PROMPTFOO)
def test_each_configuration_gives_a_case_for_each_test(name, tmp_path):
    moved = tracker.init_from_promptfoo(parity.CONFIGURATIONS / name / "promptfooconfig.yaml", tmp_path)
    suites = [suite for path in moved.configurations for suite in tracker.Project(path).config.suites]
    assert sum(len(cases_of(tmp_path, suite)) for suite in suites) == len(PROMPTFOO[name]["passes"])
    assert DIFFER[name] in moved.lost[0] if name in DIFFER else not moved.lost or name == "16-cost-and-latency"


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[] if n in QUICK else pytest.mark.slow) for n in PROMPTFOO if n not in DIFFER]
)
def test_it_sends_what_promptfoo_sent_and_the_same_tests_pass(name, workspace, server, monkeypatch, request):
    if "javascript" in name:
        request.getfixturevalue("node")

    def without_litellm(project):  # It takes seconds to load, and benchmarks/parity.py goes through it.
        blocks = {role: getattr(project.config, role) for role in ("target", "judge")}
        models = {role: block.model for role, block in blocks.items() if block and block.kind == "litellm"}
        names = {f"{role}.model": model.removeprefix("openai/") for role, model in models.items()}
        return names | {f"{role}.url": server.url for role in models}

    server.behave = parity.behave
    for variable, value in parity.environment(server).items():
        monkeypatch.setenv(variable, value)
    _, passes = parity.convert_and_run(name, workspace.path, without_litellm)
    assert {"passes": passes, "requests": parity.requests(server)} == PROMPTFOO[name]


def test_an_edit_to_the_prompt_that_breaks_one_test_blocks(workspace, server):
    server.behave = parity.behave
    provider = {"id": server.url, "config": {"body": {"model": "m", "messages": "{{prompt}}"}}}
    provider["config"]["transformResponse"] = "json.choices[0].message.content"
    prompt = json.dumps([{"role": "system", "content": "Hi."}, {"role": "user", "content": "In French: {{q}}"}])
    tests = with_assertions({"type": "contains", "value": "Bonjour"})
    workspace.write("theirs.yaml", yaml.safe_dump({"providers": [provider], "prompts": [prompt], "tests": tests}))

    assert "1 case. Nothing was left out." in workspace.tracker("init", "--from", "theirs.yaml").out
    assert workspace.tracker("promote").code == 0
    assert workspace.tracker("gate", "--set", "target.prompt_template='In Spanish: {{prompt}}'").code == 1
    before = (workspace.path / "suites/tests.yaml").read_bytes()
    (workspace.path / "tracker.yaml").unlink()
    again = workspace.tracker("init", "--from", "theirs.yaml")
    assert (again.code, "exists already" in again.err, (workspace.path / "tracker.yaml").exists()) == (2, True, False)
    assert (workspace.path / "suites/tests.yaml").read_bytes() == before


@pytest.mark.parametrize(
    ("config", "told"),
    [
        ({"tests": with_assertions({"type": "rouge-n", "value": "x"})}, "test 1: the rouge-n assertion is left out"),
        ({"tests": with_assertions({"type": "llm-rubric", "value": "x", "transform": "output.a"})}, "a transform"),
        ({"tests": with_assertions({"type": "python", "value": "context['metadata']['a']"})}, "metadata"),
        ({"tests": with_assertions({"type": "javascript", "value": "context.trace.spans.length"})}, "context.trace"),
        ({"tests": with_assertions({"type": "javascript", "value": "file://../check.js"})}, "outside"),
        ({"tests": with_assertions({"type": "contains", "value": "file://check.js"})}, "JavaScript"),
        ({"tests": with_assertions({"type": "contains", "value": "{{rival}}"})}, "rival"),
        ({"tests": with_assertions({"type": "regex", "value": r"\p{L}"})}, "not a valid regex"),
        ({"tests": with_assertions({"type": "llm-rubric", "value": "x", "threshold": 0.9})}, "threshold of llm-rubric"),
        ({"tests": with_assertions({"type": "not-similar", "value": "x"})}, "not-similar"),
        ({"tests": with_assertions({"$ref": "#/assertionTemplates/none"})}, "$ref"),
        ({"tests": with_assertions("contains")}, "an assertion is left out"),
        ({"tests": with_assertions(assertScoringFunction="file://a.js")}, "assertScoringFunction"),
        ({"tests": with_assertions(options={"rubricPrompt": "x"})}, "rubricPrompt"),
        ({"tests": [*BASE["tests"], {"vars": {"q": "a"}, "providerOutput": "b"}]}, "test 2: the whole test"),
        ({"tests": [*BASE["tests"], "file://make.py:tests", "https://example.com/sheet"]}, "is not fetched"),
        ({"tests": [*BASE["tests"], "file://missing.csv"]}, "no file missing.csv"),
        ({"prompts": [*BASE["prompts"], "file://prompt.js"]}, "prompt 2: it is left out"),
        ({"providers": ["openai:gpt-4o", "exec:./bot"]}, "provider 2: it is left out"),
        ({"providers": [{"id": "openai:gpt-4o", "config": {"mcp": {}}}]}, "the setting mcp"),
        ({"redteam": {"plugins": []}}, "section redteam"),
    ],
)
def test_what_is_left_out_is_listed(move, config, told):
    assert told in " ".join(move(**config).lost)
    assert told in move.text


@settings(max_examples=25)
@given(
    st.sampled_from(["contains", "icontains", "starts-with", "contains-any", "icontains-all"]),
    st.booleans(),
    st.lists(st.text("aB.\n ", min_size=1, max_size=3).filter(str.strip), min_size=1, max_size=2),
    st.lists(st.text("abB.", min_size=1, max_size=3), min_size=1, max_size=4).map(" ".join),
)
def test_a_text_assertion_holds_where_promptfoos_does(tmp_path_factory, kind, negate, phrases, reply):
    phrases = phrases if kind[-4:] in ("-any", "-all") else phrases[:1]
    entry = {"type": "not-" * negate + kind, "value": phrases if kind[-4:] in ("-any", "-all") else phrases[0]}
    (file := tmp_path_factory.mktemp("move") / "c.json").write_text(
        json.dumps(BASE | {"tests": with_assertions(entry)})
    )
    assert not tracker.init_from_promptfoo(file, file.parent).lost
    (case,) = cases_of(file.parent, SuiteConfig(cases="suites/tests.yaml"))
    fold = str.lower if kind.startswith("i") else str
    found = [reply.startswith(one) if kind == "starts-with" else fold(one) in fold(reply) for one in phrases]
    holds = all(check(one, Reply(text=reply)).holds != one.negate for one in case.assertions)
    assert holds == ((all if kind.endswith("-all") else any)(found) != negate)


@pytest.mark.parametrize("value", ["file://../outside.txt", "file://../*.txt", "file://link.txt", "file://.env", "{}"])
def test_only_files_under_the_configurations_folder_are_read(move, tmp_path, value):
    (outside := tmp_path / "outside.txt").write_text("private words")
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs" / "link.txt").symlink_to(outside)
    value = value.format(f"file://{outside}")
    tests = [*with_assertions({"type": "contains", "value": value}), {"vars": {"q": ["Who?", value]}}]
    moved = move({".env": "private words"}, tests=tests, prompts=[*BASE["prompts"], value])
    assert "private words" not in move.text
    assert [line.partition(":")[0] for line in moved.lost] == ["prompt 2, entry 2 of tests", "test 1", "test 1"]
    assert all("outside the" in line or "secrets" in line for line in moved.lost[:2])


@pytest.mark.parametrize(
    "config",
    [
        {"providers": [{"id": "openai:gpt-4o", "config": {"apiKey": KEY}}]},
        {"providers": [{"id": "openai:gpt-4o", "config": {"headers": {"X-Pass": KEY}}}]},
        {"providers": [{"id": f"https://example.com/?key={KEY}", "config": {"body": {"q": "{{prompt}}"}}}]},
        {"providers": [{"id": "https://example.com", "config": {"body": {"q": "{{prompt}}", "auth": {"token": KEY}}}}]},
        {"env": {"OPENAI_API_KEY": KEY}, "prompts": [f"With {KEY}: {{{{q}}}}"]},
        {"prompts": ["{{api_key}} {{q}}"], "tests": [{"vars": {"q": "Why?", "api_key": KEY}}]},
        {"tests": [{"vars": {"q": f"Is sk-{KEY} mine?"}}]},
        {
            "tests": with_assertions(
                {"type": "g-eval", "value": "x", "provider": {"openai:o3": {"config": {"apiKey": KEY}}}}
            )
        },
    ],
)
def test_no_secret_is_written_and_the_user_is_told(move, config):
    moved = move(**config)
    assert KEY not in move.text + moved.model_dump_json()
    assert moved.environment or "looks like a key" in " ".join(moved.lost)


def test_no_code_is_run_and_text_stays_text(move, tmp_path):
    marks = f"open({str(tmp_path / 'ran')!r}, 'w')"
    tests = with_assertions(
        {"type": "python", "value": "file://check.py"}, {"type": "python", "value": f"{marks}\n'''"}
    )
    move({"check.py": marks}, tests=tests, prompts=["${HOME} {{q}}"])
    compile((tmp_path / "ours" / "from_promptfoo.py").read_text(), "from_promptfoo.py", "exec")
    assert (move.config.target.prompt_template, (tmp_path / "ran").exists()) == ("$${HOME} {{prompt}}", False)


@pytest.mark.parametrize(
    ("provider", "model"),
    [
        ("anthropic:messages:claude-x", "anthropic/claude-x"),
        ("ollama:chat:llama3:8b", "ollama_chat/llama3:8b"),
        ("bedrock:us.vendor.model-v1:0", "bedrock/us.vendor.model-v1:0"),
        ({"google:gemini-x": {"config": {"generationConfig": {"maxOutputTokens": 9}}}}, "gemini/gemini-x"),
    ],
)
def test_providers_get_litellms_names(move, provider, model):
    assert (move(providers=[provider]).lost, move.config.target.model) == ((), model)


def test_thresholds_become_scores_and_limits(move):
    grounded = {"vars": {"q": "Who?", "context": "Nobody."}, "assert": [{"type": "context-faithfulness"}]}
    own = with_assertions({"type": "similar", "value": "Because", "threshold": 0.8}, {"type": "cost", "threshold": 1})
    move(tests=[*own, grounded], defaultTest={"assert": [{"type": "latency", "threshold": 1500}]})
    assert move.config.gate.model_dump(exclude_defaults=True) == {
        "limits": {"score.similarity": {"min": 0.8}, "score.faithfulness": {"min": 0.5}, "latency_p95": {"max": 1.5}},
        "max_increase": {"cost": 0.2},
    }
    assert (move.cases[0].reference, move.config.scores["faithfulness"].suites) == ("Because", ("grounded",))


def test_a_variable_that_a_test_lacks_is_empty(move):
    move(prompts=["{{context}} {{q}}"], tests=[{"vars": {"q": "Who?", "context": "Nobody."}}, *BASE["tests"]])
    assert [case.variables for case in move.cases] == [{"context": "Nobody."}, {"context": ""}]


def test_tests_that_ask_the_same_stay_apart(move):
    move(tests=[*with_assertions({"type": "is-json"}), *with_assertions({"type": "is-refusal"})])
    assert [case.variables for case in move.cases] == [{}, {"promptfoo_copy": "2"}]


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"providers": ["file://bot.js"]}, "--model.\n- provider 1.*JavaScript"),
        ({"defaultTest": "file://missing.yaml"}, "defaultTest.*no file missing.yaml"),
        ({"tests": "file://missing.csv"}, "No test could be"),
        ({"definitions": {"a": {"$ref": "#/definitions/a"}}}, "leads back to itself"),
        ({"tests": [{"vars": {name: list("abcdefghij") for name in "qrstuvwx"}}]}, "limit of 100,000"),
    ],
)
def test_what_cannot_become_a_project_writes_nothing(move, tmp_path, config, cause):
    with pytest.raises(tracker.UsageError, match=cause):
        move(**config)
    assert not (tmp_path / "ours").exists()


def test_the_notes_that_it_writes_draw_no_warning_or_error(move, tmp_path):
    move(tests=[{"description": "Should refuse", "vars": {"q": "Why?"}}])
    assert "notes: Should refuse" in move.text
    assert read_suite(move.config.suites[0], tmp_path / "ours").unused == ()


@pytest.mark.parametrize(
    "prompt",
    [
        "{{ whole | dump }}",
        '[{% for turn in turns %}{% for who, said in turn %}{"role": "{{ who }}", "content": {{ said | dump }}},'
        '{% endfor %}{% endfor %}{"role": "user", "content": "Why {{ turns.length }}?"}]',
    ],
)
def test_a_prompt_that_is_filled_in_to_messages_is_a_conversation(move, prompt):
    earlier = ({"role": "user", "content": 'Say "hi"'}, {"role": "assistant", "content": "hi"})
    whole = [*earlier, {"role": "user", "content": "Why 2?"}]
    move(prompts=[prompt], tests=[{"vars": {"whole": whole, "turns": [{t["role"]: t["content"]} for t in earlier]}}])
    assert [(case.messages, case.prompt) for case in move.cases] == [(earlier, "Why 2?")]


def test_a_provider_gets_only_its_prompts_with_their_settings(move):
    prompts = [
        {"raw": "A {{q}}", "label": "long"},
        {"raw": "B {{q}}", "label": "short:1", "config": {"temperature": 1}},
    ]
    moved = move(prompts=prompts, providers=[{"id": "openai:gpt-4o", "prompts": ["short"]}])
    assert (len(moved.configurations), moved.lost) == (1, ())
    assert (move.config.target.prompt_template, move.config.target.params["temperature"]) == ("B {{prompt}}", 1)


def test_a_csv_keeps_its_headers_spelling_and_its_thresholds(move):
    files = {"tests/a.csv": "userQuery,__expected\nwhy,similar(0.8):Because"}
    move(files, prompts=["{{ userQuery | upper }}?"], tests="file://tests")
    assert [(case.prompt, case.reference) for case in move.cases] == [("WHY?", "Because")]
    assert "min: 0.8" in move.text


def test_tests_come_from_a_named_sheet(move, tmp_path):
    book = openpyxl.Workbook()
    for sheet in (book.active, book.create_sheet("More")):
        sheet.append(["q"])
        sheet.append([sheet.title])
    (tmp_path / "theirs").mkdir()
    book.save(tmp_path / "theirs" / "a.xlsx")
    move(tests="file://a.xlsx#More")
    assert [case.prompt for case in move.cases] == ["More"]


def test_a_body_that_is_written_as_text_is_sent_as_json(move):
    config = {"body": '{"text": {{ prompt | dump }}, "top": 3}', "transformResponse": "json.reply"}
    move(providers=[{"id": "http://127.0.0.1:9/chat", "config": config}])
    assert move.config.target.request == {"text": "{{prompt}}", "top": 3}


def test_simple_javascript_may_be_joined(move):
    move(
        tests=with_assertions({"type": "javascript", "value": "output.startsWith('Hi') && !output.includes('a && b')"})
    )
    assert [(one.value, one.negate) for one in move.cases[0].assertions] == [(r"\AHi", False), ("a && b", True)]


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ({"prompts": ["{{q}}", "./make.sh"]}, "code makes it"),
        ({"prompts": ["{{q}}", "{{ env.TOPIC }}"]}, "it reads the environment"),
        ({"prompts": ["{{q}}"], "tests": [{"vars": {"q": ""}}, {"vars": {"q": "Why?"}}]}, "its prompt is empty"),
        ({"tests": [{"vars": {"q": "Why {{stored}}?"}}]}, "is sent as it is written"),
        ({"tests": with_assertions({"type": "select-best"})}, "any answer passes"),
        (
            {"providers": ["echo", {"id": "http://127.0.0.1:9", "config": {"body": {}, "transformRequest": "f"}}]},
            "changes the request",
        ),
    ],
)
def test_what_would_be_sent_or_checked_differently_is_listed(move, config, said):
    moved = move(**config)
    assert (said in " ".join(moved.lost), len(moved.configurations), moved.cases) == (True, 1, 1)


def converted(workspace, **config):
    workspace.write("theirs.yaml", yaml.safe_dump(BASE | {"providers": ["echo"]} | config))
    return " ".join(workspace.tracker("init", "--from", "theirs.yaml").out.split())


@pytest.mark.parametrize(
    "config",
    [
        {"tests": with_assertions({"type": "rouge-n", "value": "x"})},
        {"tests": [*BASE["tests"], "file://rouge-n.csv"]},
    ],
)
def test_what_was_lost_stops_validate_until_it_is_deleted(workspace, config):
    assert "not_carried_over" in converted(workspace, **config)
    stopped = workspace.tracker("validate")
    assert (stopped.code, "rouge-n" in stopped.err) == (2, True)
    (case,) = yaml.safe_load((workspace.path / "suites/tests.yaml").read_text())
    del case["not_carried_over"]
    workspace.write("suites/tests.yaml", yaml.safe_dump([case]))
    assert workspace.tracker("validate").code == 0


def test_python_code_has_its_file_and_its_providers_metadata(workspace):
    workspace.write(
        "bot.py",
        "def call_api(prompt, options, context):\n"
        "    return {'output': 'It is at the depot.', 'metadata': {'tools': context['vars']['used']['tools']}}\n",
    )
    codes = [
        "'wipe' not in context['metadata']['tools']",
        "'wipe' not in context['providerResponse']['metadata']['tools']",
    ]
    tests = [
        {
            "vars": {"q": f"Why {n}?", "used": {"tools": [tool]}},
            "assert": [{"type": "python", "value": f"{code} and bool(__file__)"}],
        }
        for n, code in enumerate(codes)
        for tool in ("find", "wipe")
    ]
    assert "Nothing was left out" in converted(workspace, providers=["file://bot.py"], tests=tests)
    assert parity.passes(tracker.run(tracker.Project())) == [True, False, True, False]


def test_javascript_that_cannot_run_is_no_failure_of_the_reply(workspace, node):
    codes = ["output.length >", "missing(output)", "output.a.b", "/Why/.test(output)"]
    tests = [{"vars": {"q": f"Why {n}?"}, "assert": [{"type": "javascript", "value": c}]} for n, c in enumerate(codes)]
    converted(workspace, tests=tests)
    assert parity.passes(tracker.run(tracker.Project())) == [None, None, False, True]


def test_the_files_that_javascript_imports_identify_the_grader(move):
    files = {"a.js": "module.exports = require('./lib/b');", "lib/b.js": "module.exports = () => true;"}
    move(files, tests=with_assertions({"type": "javascript", "value": "file://a.js"}))
    assert list(move.config.grading.watch) == ["../theirs/a.js", "../theirs/lib/b.js", "from_promptfoo.cjs"]


def test_trimming_keeps_an_assertion(move):
    moved = move(tests=with_assertions({"type": "icontains", "value": "a"}, options={"transform": "output.trim()"}))
    assert (moved.lost, [one.type for one in move.cases[0].assertions]) == ((), ["contains"])


def test_ollama_is_asked_at_its_root(move):
    move(providers=[{"id": "ollama:chat:tiny", "config": {"apiBaseUrl": "http://127.0.0.1:9/v1"}}])
    assert move.config.target.api_base == "http://127.0.0.1:9"


def test_tests_that_differ_in_an_unread_variable_are_named(move):
    moved = move(prompts=["Sum up: {note}"], tests=[{"vars": {"note": note}} for note in "abc"])
    assert "no prompt reads note, so 3 tests send one and the same request" in " ".join(moved.changed)
