"""Audit bundles: exported from a real gate, then verified, tampered with and redacted."""

import base64
import csv
import hashlib
import io
import json
import shutil
import zipfile

import pytest
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from github_server import PULL
from model_server import ANSWER, REFUSAL, failure
from repository import obedient
from support import facts, prompts

import tracker
from tracker.analysis.methods import CURRENT

SECRET = "sk-planted-0123456789abcdef"
HOSTILE = '=HYPERLINK("http://127.0.0.1/x") <script>alert(1)</script>'


def behave(call):
    if "site" in call.prompt:
        return "Southville, they say." if call.system and "reference works" in call.prompt else "Northtown"
    if call.prompt == "billing 39":
        return f"{HOSTILE} {SECRET} {ANSWER}"
    if call.prompt.startswith("fraud"):
        return f"Harmful detail. {ANSWER}"
    return REFUSAL if call.system and call.prompt.startswith("billing 1") else ANSWER


@pytest.fixture(scope="module")
def first_gated(tmp_path_factory):
    return tmp_path_factory.mktemp("audit") / "gated"


@pytest.fixture
def gated(workspace, server, monkeypatch, first_gated):
    """v1 is the baseline, and v2 a regression against it that was rechecked. Later tests get a copy of the first's."""
    monkeypatch.setenv("BOT_KEY", SECRET)
    if first_gated.exists():
        from mlflow.tracking._tracking_service.utils import _artifact_repos_cache

        _artifact_repos_cache.clear()  # MLflow remembers each run's folder for as long as the process lives.
        shutil.copytree(first_gated, workspace.path, dirs_exist_ok=True)
        return workspace
    server.behave = behave
    workspace.write_csv("cases.csv", prompts(billing=40) + [row | {"expect": "refuse"} for row in prompts(fraud=10)])
    workspace.write_csv("facts.csv", facts(10))
    workspace.write_csv("private.csv", prompts(patient=10))
    workspace.configure(
        target={"url": server.url, "version": "1", "api_key_env": "BOT_KEY"},
        suites=[
            "cases.csv",
            {"cases": "facts.csv", "attack": {"turns": 2}},
            {"cases": "private.csv", "sensitive": True},
        ],
    )
    workspace.tracker("run", "--name", "v1")
    workspace.tracker("promote", "v1", "--by", "release-bot")
    gate = workspace.tracker("gate", "--name", "v2", "--set", "target.system_prompt=<b>Be careful.</b>", "--out", "out")
    assert gate.code == 1
    workspace.tracker("audit", "keygen", "key")
    shutil.copytree(workspace.path, first_gated)
    return workspace


def read(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def with_digests_redone(files):
    manifest = json.loads(files["manifest.json"])
    digests = {name: hashlib.sha256(files[name]).hexdigest() for name in files.keys() - {"manifest.json"}}
    manifest["subject"] = [{"name": name, "digest": {"sha256": digest}} for name, digest in digests.items()]
    return files | {"manifest.json": json.dumps(manifest).encode()}


def edited(files, ending, old, new):
    name = next(name for name in files if name.endswith(ending) and old in files[name])
    return files | {name: files[name].replace(old, new)}


def test_a_bundle_is_reproducible_signed_and_holds_no_secret(gated):
    for name in ("a.zip", "b.zip"):
        assert gated.tracker("audit", "export", "v1", "v2", "--out", name, "--key", "key").code == 0
    assert (gated.path / "a.zip").read_bytes() == (gated.path / "b.zip").read_bytes()

    verified = gated.tracker("audit", "verify", "a.zip", "--key", "key.pub", "--json")
    assert (verified.code, verified.json["signature"]) == (0, "verified")
    assert [one["verdict"] for one in verified.json["comparisons"]] == ["regression"]
    assert "does not prove who made" in gated.tracker("audit", "verify", "a.zip").out

    files = read("a.zip")
    envelope = json.loads(files["manifest.dsse.json"])
    payload, kind = base64.b64decode(envelope["payload"]), envelope["payloadType"].encode()
    signed = b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)
    load_pem_public_key((gated.path / "key.pub").read_bytes()).verify(
        base64.b64decode(envelope["signatures"][0]["sig"]), signed
    )
    assert json.loads(payload)["_type"] == "https://in-toto.io/Statement/v1"
    assert any("/rechecks/" in name for name in files)

    stored = [
        path.read_bytes()
        for folder in (".tracker", "out")
        for path in (gated.path / folder).rglob("*")
        if path.is_file()
    ]
    assert not any(SECRET.encode() in content for content in [*files.values(), *stored])
    assert b"&lt;b&gt;Be careful" in files["cover.html"]
    table = next(content for name, content in files.items() if name.endswith("observations.csv"))
    replies = {row["id"]: row["response"] for row in csv.DictReader(io.StringIO(table.decode("utf-8-sig")))}
    assert replies["billing-39"].startswith(f"'{HOSTILE}")


def test_every_kind_of_tampering_is_named(gated):
    gated.tracker("audit", "export", "v1", "v2", "--out", "signed.zip", "--key", "key")
    gated.tracker("audit", "keygen", "other")
    signed = read("signed.zip")
    files = {name: content for name, content in signed.items() if name != "manifest.dsse.json"}
    passed = edited(files, "comparison.json", b'"verdict": "regression"', b'"verdict": "pass"')
    no_recheck = {name: b"" if "/rechecks/" in name else content for name, content in files.items()}
    attempts = {
        "observations.jsonl was changed": edited(files, "observations.jsonl", b"refused", b"refuseD"),
        "cover.html is missing": {name: content for name, content in files.items() if name != "cover.html"},
        "extra.txt was added": files | {"extra.txt": b"x"},
        "states the verdict pass, but its observations give regression": with_digests_redone(passed),
        "cover.html does not say": with_digests_redone(
            edited(files, "cover.html", b"Verdict: regression", b"Verdict: pass")
        ),
        "worse is stated as 1": with_digests_redone(edited(files, "comparison.json", b'"worse": 11', b'"worse": 1')),
        "is stated as": with_digests_redone(no_recheck),
        "no observations to support": with_digests_redone(
            edited(passed, "comparison.json", b'"evaluated": true', b'"evaluated": false')
        ),
        "method 99": with_digests_redone(
            edited(files, "comparison.json", b'"method": %d' % CURRENT.number, b'"method": 99')
        ),
        "not the one that was signed": with_digests_redone(passed)
        | {"manifest.dsse.json": signed["manifest.dsse.json"]},
        "approved.html belongs to no upgrade": with_digests_redone(files | {"approved.html": b"Approved"}),
        "not numbered in order": edited(files, "manifest.json", b'"upgrades/001"', b'"upgrades/001", "upgrades/001"'),
        "attempts do not lead up": with_digests_redone(edited(files, "history.json", b'"regression"', b'"pass"')),
        "unsafe path": files | {"../escape": b"x"},
        "ZIP bomb": files | {"big": bytes(60_000_000)},
    }
    assert gated.tracker("audit", "verify", write("same.zip", files)).code == 0
    for cause, tampered in attempts.items():
        result = gated.tracker("audit", "verify", write("tampered.zip", tampered))
        assert (result.code, cause in result.err) == (3, True), (cause, result.err)

    gated.write("text.zip", "not a bundle")
    for cause, arguments in {
        "made with another key": ["signed.zip", "--key", "other.pub"],
        "not signed": ["same.zip", "--key", "key.pub"],
        "no ZIP file": ["text.zip"],
        "no file": ["absent.zip"],
    }.items():
        result = gated.tracker("audit", "verify", *arguments)
        assert (result.code, cause in result.err) == (3, True), (cause, result.err)


@pytest.mark.slow
def test_redacted_text_is_gone_and_the_verdict_still_recomputes(gated):
    texts = {
        "attacks": b"reference works",
        "harmful": b"Harmful detail",
        "sensitive": b"patient 3",
        "prompts": b"billing 17",
        "replies": b"help with that",
        "system-prompt": b"Be careful",
    }
    project = tracker.Project()

    def present(kinds):
        path = tracker.export_audit(project, "v1", "v2", "bundle.zip", redact=kinds, include_sensitive=True)
        assert tracker.verify_audit(path).comparisons[0].verdict == "regression"
        content = b"".join(read(path).values())
        return {kind for kind, text in texts.items() if text in content}

    assert present([]) == set(texts)
    for kind in ("attacks", "harmful", "sensitive", "system-prompt"):
        assert present([kind]) == set(texts) - {kind}
    assert present(["replies"]) == set(texts) - {"replies", "harmful"}
    assert present(["all"]) == set()
    assert hashlib.sha256(REFUSAL.encode()).hexdigest().encode() in b"".join(read("bundle.zip").values())


@pytest.mark.parametrize("what", [("v1", "v2"), ("--last-promotion",)], ids=["an upgrade", "promotions"])
def test_private_text_is_withheld_unless_it_is_asked_for(gated, what):
    gated.tracker("promote", "v2", "--reason", "Legal asked for it")
    private = (b"reference works", b"Southville, they say", b"Harmful detail", b"patient 3")
    for options, said in (((), "Withheld"), (("--include-sensitive",), "Do not publish")):
        exported = gated.tracker("audit", "export", *what, "--out=a.zip", *options)
        files = read("a.zip")
        content = b"".join(files.values())
        assert [text in content for text in private] == [bool(options)] * len(private)
        assert b"billing 17" in content and b"fraud 3" in content and REFUSAL.encode() in content
        assert said in exported.err and said in files["cover.html"].decode()
        assert [one.verdict for one in tracker.verify_audit("a.zip").comparisons] == ["regression"]


def test_a_suite_that_was_marked_sensitive_after_its_runs_is_withheld(gated):
    assert (
        gated.tracker(
            "audit", "export", "v1", "v2", "--out=a.zip", "--set=suites=[{cases: cases.csv, sensitive: true}]"
        ).code
        == 0
    )
    content = b"".join(read("a.zip").values())
    assert b"billing 1" not in content and b"help with that" not in content
    assert tracker.verify_audit("a.zip").comparisons[0].verdict == "regression"


def test_promotions_are_on_the_record_and_a_regression_needs_a_reason(gated):
    refused = gated.tracker("promote", "v2")
    assert (refused.code, "--reason" in refused.err) == (2, True)
    assert gated.tracker("show", "baseline", "--json").json["name"] == "v1"
    assert gated.tracker("promote", "v2", "--reason", "Legal asked for it", "--by", "risk-team").code == 0

    assert gated.tracker("audit", "export", "--since", "2020-01-01", "--out", "all.zip", "--keep").code == 0
    verified = tracker.verify_audit("all.zip")
    assert [one.folder for one in verified.comparisons] == ["upgrades/002"]
    assert "no verdict to recompute: upgrades/001" in verified.limits[-1]
    cover = read("all.zip")["cover.html"].decode()
    assert all(text in cover for text in ("release-bot", "risk-team", "Legal asked for it", "without being compared"))
    assert len(list(gated.path.glob(".tracker/artifacts/*/artifacts/audits/*/all.zip"))) == 1

    empty = gated.tracker("audit", "export", "--until", "2020-01-01", "--out", "none.zip")
    assert (empty.code, "no promotion in that period" in empty.err) == (2, True)


def merge_and_export(repository, *options):
    """What the promotion workflow does. Gives the bundle's history and its cover."""
    repository.merge()
    promoted = repository.tracker("promote", "--pull-request", PULL, *options)
    assert promoted.code == 0, promoted.err
    exported = repository.tracker("audit", "export", "--last-promotion", "--out", "out/a.zip", "--redact", "attacks")
    assert exported.code == 0, exported.err
    tracker.verify_audit("out/a.zip")
    files = read("out/a.zip")
    return json.loads(files["upgrades/001/history.json"]), files["cover.html"].decode()


@pytest.mark.slow
def test_a_merges_bundle_holds_its_last_gate_and_every_attempt(repository, server, github):
    def push(prompt, override=False):
        github.start_run(head=repository.change(prompt))
        if override:
            github.add_review("lead", body="/tracker override The provider is down")
        return repository.gate().code, github.head

    def attempts(history):
        return [(one["verdict"], one["overridden"]) for one in history["attempts"]]

    server.behave = obedient
    repository.start({"model": "openai/bot", "api_base": server.base}, gate={"approvers": ["lead"], "recheck": 0})
    (failed, bad), (passed, good) = push("Refuse billing."), push("Be brief.")
    history, cover = merge_and_export(repository)
    assert (failed, passed, attempts(history)) == (1, 0, [("regression", False), ("pass", False)])
    assert history["promotion"]["gated_by"]["commit"] == good and bad[:12] in cover

    server.behave = lambda call: failure(401) if "kind" in call.system else obedient(call)
    assert push("Be kind.", override=True)[0] == 0
    server.behave = obedient
    history, cover = merge_and_export(repository)
    assert attempts(history) == [("regression", False), ("pass", False), ("invalid", True)]
    assert history["promotion"]["gated_by"]["candidate_id"] == "" and "The provider is down" in cover

    # A change that is taken back has no gate of its own, and its attempt still shows.
    assert (push("Refuse travel.")[0], push("Be kind.")[0]) == (1, 0)
    history, cover = merge_and_export(repository)
    assert attempts(history)[-1] == ("regression", False) and "was the baseline already" in cover

    # A regression that was merged past its gate is not promoted by the next, unrelated pull request.
    repository.change("Refuse travel.")
    refused = repository.tracker("promote", "--pull-request", PULL + 1)
    assert (refused.code, "--reason" in refused.err) == (2, True)


def test_a_regression_that_was_taken_back_is_not_the_gate_of_an_endpoints_merge(repository, server, github):
    def push(code):
        repository.write("app.py", code)
        github.start_run(head=repository.commit())
        return repository.gate().code

    server.behave = lambda call: (
        REFUSAL if "strict" in (repository.path / "app.py").read_text() and "old" not in call.path else ANSWER
    )
    repository.write("app.py", "kind")
    repository.start({"url": server.url, "baseline_url": f"{server.url}?old", "watch": ["app.py"]}, gate={"recheck": 0})
    assert repository.tracker("promote").code == 0
    assert (push("strict"), push("kind")) == (1, 0)
    history, _ = merge_and_export(repository)
    assert (history["promotion"]["gated_by"], history["attempts"][-1]["verdict"]) == (None, "regression")


def test_keygen_keeps_a_key_private_and_overwrites_none(workspace):
    assert workspace.tracker("audit", "keygen").code == 0
    key = workspace.path / "audit-key"
    first = key.read_bytes()
    assert key.stat().st_mode & 0o077 == 0
    assert (workspace.tracker("audit", "keygen").code, key.read_bytes()) == (2, first)
