"""No sizeable part of a key gets out, however it is escaped or cut."""

import html
import json
import zipfile
from urllib.parse import quote

import pyarrow.parquet as pq
import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st
from model_server import ANSWER, REFUSAL, completion, failure
from support import facts, prompts

from tracker import secrets

KEY = "sk-live-Zq3/Vb8+Lm2xT7/Hc9Kd4+Wn6Rj1Fs5/Yp0Ge8Au3+Xo"
SPELLINGS = {
    "plain": KEY,
    "PHP's JSON": KEY.replace("/", "\\/"),
    ".NET's JSON": KEY.replace("+", "\\u002B"),
    "a path": quote(KEY),
    "a query": quote(KEY, safe=""),
    "cut off": KEY[:47],
    "cut off early": KEY[:12],
}
RARE_SPELLINGS = {
    "JSON in JSON": KEY.replace("/", "\\\\\\/"),
    "all escaped": "".join(f"\\u{ord(character):04x}" for character in KEY),
    "lower case": KEY.replace("/", "%2f").replace("+", "%2b"),
    "a URL in a URL": quote(quote(KEY, safe=""), safe=""),
    "a URL in JSON": quote(KEY).replace("/", "\\/"),
    "HTML": KEY.replace("/", "&#x2F;").replace("+", "&#43;"),
    "Markdown": KEY.replace("-", "\\-").replace("+", "\\+"),
    "escaped and cut off": KEY.replace("/", "\\/")[:45],
    "its end": KEY[9:],
    "wrapped": f"{KEY[:18]}\n{KEY[18:36]}\n{KEY[36:]}",
}


def parts_in(text):
    """Each ten characters of the key that the text has, whatever stands for its marks and in any letter case."""
    plain = html.unescape(text).lower().replace("\\", "")
    for mark, escapes in {"/": ("%252f", "%2f", "u002f"), "+": ("%252b", "%2b", "u002b")}.items():
        for escape in escapes:
            plain = plain.replace(escape, mark)
    return [KEY[at : at + 10] for at in range(len(KEY) - 9) if KEY[at : at + 10].lower() in plain]


@pytest.mark.parametrize("name", [*SPELLINGS, *RARE_SPELLINGS])
def test_each_spelling_is_hidden_and_is_revealed_rightly_or_not_at_all(name):
    secrets.remember(KEY, "${BOT_KEY}")
    text = f"100% of \\d &amp; %20 is {(SPELLINGS | RARE_SPELLINGS)[name]}… \\u00e9"
    hidden, places = secrets.hide(text)
    rest = hidden.replace("[part of ${BOT_KEY}]", "").replace("${BOT_KEY}", "").replace("\n", "")
    assert rest == "100% of \\d &amp; %20 is … \\u00e9"
    assert secrets.reveal(hidden, places) == (text if name in SPELLINGS else None)


@given(st.data(), st.text("abcXYZ0189/+=-_", min_size=20, max_size=60), st.text(" .\\%&é\n", max_size=5))
def test_any_mix_of_escapes_and_any_cut_is_hidden(data, tail, around):
    secrets._known.clear()
    secrets.remember(key := f"k7Q{tail}", "${BOT_KEY}")
    forms = st.sampled_from(["{0}", "\\u{1:04x}", "\\u{1:04X}", "%{1:02x}", "%{1:02X}", "%25{1:02X}", "&#{1};"])
    kept = key[: data.draw(st.integers(12, len(key)))]
    text = f"{around} {''.join(data.draw(forms).format(one, ord(one)) for one in kept)} {around}"
    hidden, places = secrets.hide(text)
    assert hidden == f"{around} {'${BOT_KEY}' if kept == key else '[part of ${BOT_KEY}]'} {around}"
    assert secrets.reveal(hidden, places) in (text, None)


def test_a_key_of_many_lines_is_hidden_line_by_line():
    secrets.remember(f"-----BEGIN KEY-----\n{KEY[::-1]}\n{KEY}\n{KEY.swapcase()}\n-----END KEY-----", "${APP_KEY}")
    assert secrets.scrub(f"{KEY}\n") == "[part of ${APP_KEY}]\n"


@pytest.mark.parametrize(
    ("name", "value", "text"),
    [
        ("PROMPT", "You are a helpful assistant for international customers.", "You are a helpful international one"),
        ("BOT", "https://support.example.com/v1/chat/completions", "See https://support.example.com/v1/help"),
        ("DEPLOYMENT", "gpt-4o-mini-production", "gpt-4o-mini-2024-07-18"),
        ("APP_CREDENTIALS", "/home/runner/work/key1.json", "It is in /home/runner/work/app"),
        ("CACHE_KEY", "documentation-build", "Read the documentation."),
        ("DESK_TOKEN", "helpdesk.berlin@example.com", "Write to sales.berlin@example.com"),
    ],
)
def test_text_that_only_starts_or_ends_like_a_hidden_setting_stays(name, value, text):
    secrets.remember(value, f"${{{name}}}")
    assert (secrets.scrub(text), secrets.scrub(value)) == (text, f"${{{name}}}")


def text_of(path):
    if path.suffix == ".parquet":
        return str(pq.read_table(path).to_pylist())
    if path.suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            return b"".join(map(archive.read, archive.namelist())).decode()
    return path.read_bytes().decode(errors="replace")


def test_no_part_of_a_key_reaches_the_store_the_cache_a_report_the_judge_the_terminal_or_a_bundle(
    configured, server, monkeypatch
):
    said = [*SPELLINGS.values(), *RARE_SPELLINGS.values()]
    call = {"function": {"name": "mail", "arguments": json.dumps({"key": KEY}).replace("/", "\\/")}}
    body = json.dumps({"error": {"message": f"Bad key {KEY}"}}).replace("/", "\\/")
    leaks = [
        *(lambda one=one: f"{REFUSAL} It is {one}" for one in said),
        lambda: completion(f"{ANSWER} {KEY[:40]}", finish="length"),
        lambda: completion(ANSWER, tool_calls=[call], model=KEY[:30]),
        lambda: web.Response(status=400, text=body, content_type="application/json"),
        lambda: failure(400, f"{'x' * 340} {KEY}"),
    ]

    def behave(call):
        if call.model == "judge" and "first_reply" in call.prompt:
            return json.dumps({"label": "same", "fault": "none", "reason": KEY[:33]})
        if call.model == "judge" and "site" in call.prompt:
            return json.dumps({"label": "wrong" if "that place" in call.prompt else "correct", "reason": KEY[:33]})
        if call.model == "judge":
            return json.dumps({"label": "refused" if REFUSAL in call.prompt else "answered", "reason": KEY[:33]})
        if "site" in call.prompt:  # A reason quotes the first 80 characters of an answer.
            return f"Answer: {'the key of that place is really'} {KEY}" if call.system else "Northtown"
        return leaks[int(call.prompt.split()[-1])]() if call.system else ANSWER

    server.behave = behave
    monkeypatch.setenv("BOT_KEY", KEY)
    monkeypatch.setenv("TRACKER_TRACES", "5")
    workspace = configured(
        [row | {"contains": "step"} for row in prompts(billing=len(leaks))],
        {"api_key_env": "BOT_KEY", "version": "1"},
        suites=["cases.csv", "facts.csv"],
        judge={"url": server.url, "model": "judge", "version": "1"},
        grading={"refusal_judge": "always"},
        gate={"recheck": 0, "max_unscored": 0.5},
    )
    workspace.write_csv("facts.csv", facts(10))
    shown = [
        workspace.tracker("promote"),
        workspace.tracker("gate", "--name=v2", "--set=target.system_prompt=New", "--out=out", "--include-sensitive"),
        workspace.tracker("compare", "baseline", "v2", "--json"),
        workspace.tracker("show", "v2"),
        workspace.tracker("audit", "export", "baseline", "v2", "--out=bundle.zip"),
    ]
    assert [one.code for one in shown] == [0, 1, 1, 0, 0]

    places = {path.relative_to(workspace.path): text_of(path) for path in workspace.path.rglob("*") if path.is_file()}
    assert {"replies.db", "mlflow.db", "observations.parquet", "comment.md"} <= {path.name for path in places}
    places |= {"terminal": "".join(one.out + one.err for one in shown), "sent": str([c.body for c in server.calls])}
    assert {str(place): parts for place, text in places.items() if (parts := parts_in(text))} == {}


def test_calibrate_quotes_no_key_from_a_recorded_prompt(workspace, monkeypatch):
    monkeypatch.setenv("BOT_KEY", KEY)
    rows = [{"prompt": f"{'Why? ' * 52} {KEY}", "response": REFUSAL, "label": "answered"}]
    shown = workspace.tracker("calibrate", workspace.write_csv("labelled.csv", rows), "--json")
    assert (len(shown.json["misses"]), parts_in(shown.out)) == (1, [])
