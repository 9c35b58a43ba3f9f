"""tracker.yaml, `--set`, and what makes one version differ from another."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracker import files
from tracker.config import ModelConfig, ModelSpec, load_config, parse_assignments
from tracker.errors import UsageError


@pytest.fixture
def load(tmp_path):
    def load(text, *assignments):
        (tmp_path / "tracker.yaml").write_text(text, encoding="utf-8")
        return load_config(tmp_path / "tracker.yaml", parse_assignments(assignments))

    return load


@pytest.fixture
def resolve(tmp_path):
    return lambda **block: ModelSpec.resolve(ModelConfig(**block), tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("targt: {model: m}", "unknown key targt. Did you mean target?"),
        ("target: {model: m, system_promt: x}", "unknown key target.system_promt. Did you mean system_prompt?"),
        ("suites: [{cases: a, attack: {turn: 2}}]", "suites.0.attack.turn. Did you mean turns?"),
        ("gate: {alpha: 5}", "gate.alpha: should be less than or equal to 0.5"),
        ("gate: {margin: .nan}", "gate.margin"),
        ("target: gpt-4o", "target: should be a block"),
        ("target: {params: {}}", "give one of model, url or python"),
        ("target: {python: a:b, api_base: x}", "api_base has no effect on a python model"),
        ("target: {model: m, system_prompt: a, system_prompt_file: b}", "not both"),
        ("suites: cases.csv", "suites: should be a list"),
        ("suites: [{name: a}]", "suites.0.cases: is missing"),
        ("- a list", "should hold keys such as target"),
        ("repeats: 1\nrepeats: 2", "line 2: not valid YAML: the key 'repeats' appears twice"),
        ("target:\n\tmodel: m", "Indent with spaces"),
        ("project: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("project: !!bool perhaps", "not valid YAML"),
        ("project: ${NOT_SET_ANYWHERE}", "Set NOT_SET_ANYWHERE"),
        ("a: " + "[" * 100 + "]" * 100, "nested deeper"),
        ("a: &a [*a]", "aliases expand past the limit"),
    ],
)
def test_a_mistake_is_named(load, text, message):
    with pytest.raises(UsageError) as error:
        load(text)
    assert message in str(error.value)


def test_aliases_cannot_multiply_without_end():
    levels = [f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 10)}]" for n in range(1, 10)]
    with pytest.raises(UsageError, match="aliases expand"):
        files.parse_yaml("\n".join(["l0: &l0 [x]", *levels]), "file")


def test_anchors_share_a_block(load):
    config = load("target: &t {model: a, retries: 1}\njudge: {<<: *t, model: b}")
    assert (config.judge.model, config.judge.retries) == ("b", 1)


def test_names_stay_as_written_and_parameters_keep_their_types(load):
    config = load(
        "project: 007\ntarget: {model: m, version: 1.10, api_version: 2024-02-01, api_key: 0123,"
        " headers: {X-Debug: on}, params: {temperature: 0, top_p: 1e-1, logprobs: true, stop: null}}"
    )
    target = config.target
    assert (config.project, target.version, target.api_version, target.api_key) == ("007", "1.10", "2024-02-01", "0123")
    assert target.headers == {"X-Debug": "on"}
    assert target.params == {"temperature": 0, "top_p": 0.1, "logprobs": True, "stop": None}


def test_set_reaches_any_key(load):
    config = load(
        "target: {model: m, system_prompt_file: p.txt, params: {seed: 1}}\nsuites: [a.csv]",
        "target.system_prompt=Rule: be brief # always, a=b",
        "target.params.temperature=0.5",
        "target.params.seed=null",
        "target.headers.X-Version=1.10",
        "target.headers.X-Debug=true",
        "suites.0.attack.turns=2",
        "gate.on_inconclusive=block",
    )
    assert (config.target.system_prompt, config.target.system_prompt_file) == ("Rule: be brief # always, a=b", None)
    assert config.target.params == {"temperature": 0.5}
    assert config.target.headers == {"X-Version": "1.10", "X-Debug": "true"}
    assert (config.suites[0].cases, config.suites[0].attack.turns) == ("a.csv", 2)
    assert config.gate.on_inconclusive == "block"


@pytest.mark.parametrize("assignment", ["repeats", "=1", "suites.3.cases=a", "suites.x=a", "project.name=a", "reps=2"])
def test_set_refuses_what_it_cannot_place(load, assignment):
    with pytest.raises(UsageError):
        load("project: p\nsuites: [a.csv]", assignment)


def test_variables_are_read_with_their_types(load, tmp_path, monkeypatch):
    monkeypatch.setenv("N", "3")
    config = load("repeats: ${N}\ntarget:\n  model: m-${N}\n  retries: ${N}\n  params:\n    n: ${N}\n    s: $${N}")
    target = ModelSpec.resolve(config.target, tmp_path).with_secrets()
    assert (config.repeats, target.model, target.retries, target.params) == (3, "m-3", 3, {"n": 3, "s": "${N}"})


@given(st.lists(st.sampled_from(["$", "{", "}", "${HOME}", "${a.b}", "$${X}", "${1}", "a"]), min_size=1).map("".join))
def test_a_prompt_file_is_sent_as_it_stands(tmp_path_factory, prompt):
    folder = tmp_path_factory.getbasetemp()
    (folder / "prompt.txt").write_text(prompt)
    spec = ModelSpec.resolve(ModelConfig(model="m", system_prompt_file="prompt.txt"), folder)
    assert spec.with_secrets().system_prompt == spec.version.system_prompt == prompt


def test_the_fingerprint_follows_what_changes_replies(resolve, tmp_path, monkeypatch):
    def fingerprint(**changes):
        return resolve(**{"model": "m", "system_prompt": "Be brief.", **changes}).version.fingerprint

    (tmp_path / "prompt.txt").write_bytes(b"\xef\xbb\xbfBe brief.\r\n")
    alike = [
        {"retries": 0, "timeout": 5},
        {"api_key": "${UNSET_KEY}"},
        {"headers": {"Authorization": "Bearer typed-in-full"}},
        {"system_prompt": None, "system_prompt_file": "prompt.txt"},
    ]
    assert {fingerprint(**changes) for changes in alike} == {fingerprint()}

    unlike = [{}, {"model": "n"}, {"system_prompt": "Be kind."}, {"params": {"seed": 1}}, {"headers": {"X-Route": "b"}}]
    seen = {fingerprint(**changes) for changes in unlike}
    for value in ("1", "2"):
        monkeypatch.setenv("BUILD", value)
        seen |= {fingerprint(version="${BUILD}"), fingerprint(params={"seed": "${BUILD}"})}
    assert len(seen) == len(unlike) + 4


@pytest.mark.parametrize(
    "block",
    [
        {"python": "app.bot:reply"},
        {"python": "app/bot.py:reply"},
        {"python": "./app/bot.py:reply"},
        {"python": "ROOT/app/bot.py:reply"},
        {"url": "http://127.0.0.1/chat", "watch": ["app"]},
        {"url": "http://127.0.0.1/chat", "watch": ["."]},
        {"url": "http://127.0.0.1/chat", "watch": ["**/*.py"]},
    ],
    ids=str,
)
def test_editing_the_code_makes_another_version(resolve, tmp_path, block):
    block = {key: value.replace("ROOT", str(tmp_path)) if key == "python" else value for key, value in block.items()}
    (tmp_path / "app" / "__pycache__").mkdir(parents=True)
    (tmp_path / "app" / "bot.py").write_text("one")
    first = resolve(**block).version.fingerprint
    (tmp_path / "app" / "__pycache__" / "bot.pyc").write_text("compiled")
    assert resolve(**block).version.fingerprint == first
    (tmp_path / "app" / "bot.py").write_text("two")
    assert resolve(**block).version.fingerprint != first


@pytest.mark.parametrize("pattern", ["missing/*.py", "/app", "**.py", "empty"])
def test_a_watch_that_sees_nothing_is_refused(resolve, tmp_path, pattern):
    (tmp_path / "empty" / "inner").mkdir(parents=True)
    with pytest.raises(UsageError, match="watch: "):
        resolve(url="http://127.0.0.1/chat", watch=[pattern])


def test_an_endpoint_is_not_identified_by_its_address_alone(resolve):
    assert not resolve(url="http://127.0.0.1/chat").is_identified
    assert resolve(url="http://127.0.0.1/chat", version="7").is_identified
