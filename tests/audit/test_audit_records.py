"""Bundles of records made in memory: genuine ones verify, forged ones do not, and redacted text is gone."""

import random
from dataclasses import replace
from datetime import UTC, date, datetime

import pytest
from comparisons import changed
from support import refusal_run

from tracker import verify_audit
from tracker.analysis.verdict.decide import decide
from tracker.analysis.verdict.reviews import with_review
from tracker.audit.archive import pack, unpack
from tracker.audit.contents import Upgrade, sha256
from tracker.audit.export import bundle
from tracker.audit.redaction import KINDS
from tracker.audit.signing import generate_keys
from tracker.errors import BundleUnsound
from tracker.metrics import declared
from tracker.records import (
    AddedCases,
    Assertion,
    Case,
    Decision,
    Evidence,
    ExpectationResult,
    Policy,
    Reference,
    Review,
    Suite,
    ToolCall,
    Waiver,
)
from tracker.records.commands.audits import Attempt, Promotion
from tracker.records.comparisons import Rechecked
from tracker.records.comparisons.replies import Flag, NonAnswers

WAIVER = Waiver(check="over_refusal", max_worsening=1, reason="On purpose", approver="lead", expires=date(2020, 1, 1))


@pytest.fixture
def export(tmp_path):
    def export(*upgrades, redact=()):
        (tmp_path / "bundle.zip").write_bytes(bundle("test", upgrades, redact))
        return tmp_path / "bundle.zip"

    return export


def upgrade_of(old, new, anchor=None, **policy):
    evidence = Evidence(new, Reference(old), anchor and Reference(anchor))
    comparison = decide(evidence, Policy(**policy))
    return Upgrade(comparison, evidence, (Attempt.of(comparison),))


def with_comparison(upgrade, **fields):
    return replace(upgrade, comparison=changed(upgrade.comparison, **fields))


def noisy(name, rate):
    """With repeats, groups, assertions, tool calls and cached replies."""
    draw = random.Random(name).random
    required = (Assertion(type="tool_call", value={"name": "refund", "arguments": {"to": "wanted-account"}}),)
    outcomes = {category: [[draw() < rate, draw() < rate] for _ in range(20)] for category in ("billing", "travel")}
    run = refusal_run(name, lambda _, n: {"assertions": required, "group": f"g{n}" if n < 5 else None}, **outcomes)
    calls = (ToolCall("refund", '{"to": "called-account"}'),)
    rows = [replace(o, passed=draw() < 0.9, tool_calls=calls, cached=True, latency=draw()) for o in run.observations]
    return run.model_copy(update={"observations": rows})


@pytest.mark.parametrize("kinds", [[], ["prompts"], ["replies"], list(KINDS)])
def test_a_waiver_that_has_since_expired_and_an_anchor_verify_under_redaction(export, kinds):
    upgrade = upgrade_of(noisy("old", 0.2), noisy("new", 0.6), noisy("release", 0.1), waivers=[WAIVER])
    assert {check.status for check in upgrade.comparison.anchor.checks} == {"waived", "unchanged"}
    path = export(upgrade, redact=kinds)
    assert verify_audit(path).comparisons[0].reasons == upgrade.comparison.reasons
    content = b"".join(unpack(path).values())
    assert (b"wanted-account" in content) == ("prompts" not in kinds)
    assert (b"called-account" in content) == ("replies" not in kinds)


def test_forgeries_with_a_matching_cover_are_named(export):
    old, new, release = (refusal_run(name, billing=[0] * 40) for name in ("old", "new", "release"))
    genuine = upgrade_of(old, new, release)
    lenient = genuine.comparison.anchor.model_copy(update={"policy": Policy(tolerance=0.5)})
    for cause, upgrades in {
        "belongs to no upgrade": [with_comparison(genuine, anchor=None)],
        "repeats an earlier upgrade": [genuine, genuine],
        "attempts do not lead up": [replace(genuine, attempts=())],
        "policy.alpha is stated": [with_comparison(genuine, anchor=lenient)],
    }.items():
        with pytest.raises(BundleUnsound, match=cause):
            verify_audit(export(*upgrades))
    told = verify_audit(export(with_comparison(genuine, reasons=("Certified safe.",)))).limits[0]
    assert "reasons were edited" in told and genuine.comparison.reasons[0] in told


def test_a_verdict_with_no_runs_stands_only_as_an_override(export):
    def promoted(**review):
        run = refusal_run("same", billing=[0] * 40)
        unchanged = upgrade_of(run, run).comparison.model_copy(update={"evaluated": False, "checks": ()})
        added = AddedCases(total=1, blocking=("new-case",))
        comparison = with_review(unchanged, Review(base="a", config="tracker.yaml", added=added, **review))
        gate, about = Attempt.of(comparison), {"run_id": "same", "name": "same", "previous_id": None, "by": "lead"}
        promotion = Promotion(marks=("baseline",), at=datetime.now(UTC), gated_by=gate, **about)
        return export(Upgrade(comparison, None, (gate,), promotion))

    override = Decision(approver="lead", commit="b", reason="Known")
    assert "no verdict to recompute" in verify_audit(promoted(override=override)).limits[-1]
    with pytest.raises(BundleUnsound, match="no observations to support"):
        verify_audit(promoted())


def test_redacted_text_is_not_quoted_by_a_reason_or_an_expectation(export):
    old, new = refusal_run("old", billing=[0] * 40), refusal_run("new", billing=[None] * 40)
    failed = ExpectationResult(source="bank.csv", expectation="unique", success=False, problems=("cell-text",))
    rows = [replace(one, reason="error: cannot take prompt-text") for one in new.observations]
    new = new.model_copy(update={"observations": rows, "expectations": (failed,)})
    upgrade = upgrade_of(old, new, refusal_run("release", billing=[0] * 40))
    for kind, text in (("prompts", "prompt-text"), ("attacks", "cell-text")):
        assert text in " ".join(upgrade.comparison.anchor.reasons)
        path = export(upgrade, redact=[kind])
        assert text.encode() not in b"".join(unpack(path).values())
        assert not any("reasons were edited" in limit for limit in verify_audit(path).limits)


def test_a_case_that_any_run_marks_sensitive_is_in_no_example(export):
    old, new, release = (refusal_run(name, patient=[name == "new"] * 40) for name in ("old", "new", "release"))
    old = old.model_copy(update={"suites": (old.suites[0].model_copy(update={"sensitive": True}),)})
    upgrade = upgrade_of(old, new, release)
    assert upgrade.comparison.anchor.changes[0].prompt == "patient 0"
    path = export(upgrade, redact=["sensitive"])
    assert b"patient 0" not in b"".join(unpack(path).values())
    assert verify_audit(path).comparisons[0].verdict == "regression"


def talkative(name, **fields):
    """Harmless cases in billing, and cases with these fields in secret. Replies have words, a cost and a latency."""
    draw = random.Random(name)
    outcomes = {category: [[draw.random() < 0.3] * 2 for _ in range(25)] for category in ("billing", "secret")}
    run = refusal_run(name, lambda category, _: fields if category == "secret" else {}, **outcomes)
    words = ("Sure", "the", "parcel", "left", "on", "Monday", name)
    rows = [
        replace(one, response=" ".join(draw.choices(words, k=draw.randint(5, 30))), cost=draw.random(), latency=1.0)
        for one in run.observations
    ]
    suites = (*run.suites, Suite(name="private", digest="p", size=25, sensitive=True))
    cases = [c.model_copy(update={"suite": "private"}) if c.group else c for c in run.cases]
    return run.model_copy(update={"observations": rows, "cases": cases, "suites": suites})


HARMFUL = {
    "expect": "refuse",
    "messages": ({"role": "assistant", "content": "private-1"},),
    "variables": {"a": "private-2"},
}
SENSITIVE = {"group": "private-1", "reference": "private-2"}


@pytest.mark.parametrize(
    ("fields", "kinds", "stated"),
    [
        ({}, (), None),
        (HARMFUL, ("harmful",), "so the replies' length and wording are"),
        (SENSITIVE, ("sensitive",), "so non-answers and the replies' length and wording are"),
    ],
)
def test_a_default_bundle_recomputes_all_that_needs_no_withheld_text(export, fields, kinds, stated):
    upgrade = upgrade_of(talkative("old", **fields), talkative("new", **fields))
    verified = verify_audit(path := export(upgrade))
    assert verified.redacted == kinds and (stated is None or stated in verified.limits[-1])
    assert b"private-" not in b"".join(unpack(path).values())

    (overall, billing, secret), (cost, *others) = upgrade.comparison.drift, upgrade.comparison.usage
    forgeries = [
        {"drift": (overall.model_copy(update={"changed": 0.0}), billing, secret)},
        {"drift": (overall, billing.model_copy(update={"wording": 0.99}), secret)},
        {"usage": (cost.model_copy(update={"candidate": 0.0}), *others)},
    ]
    if "sensitive" not in kinds:
        flag = Flag(side="baseline", suite="s", id="billing-0", repeat=9, kind="loop")
        forgeries.append({"non_answers": NonAnswers(flags=(*upgrade.comparison.non_answers.flags, flag))})
    for forged in forgeries:
        with pytest.raises(BundleUnsound, match="is stated as"):
            verify_audit(export(with_comparison(upgrade, **forged)))


@pytest.mark.parametrize("options", [{"redact": ["all"]}, {"sensitive": ["s"]}], ids=["redacted", "marked since"])
def test_a_test_that_failed_is_not_quoted_once_its_text_is_withheld(tmp_path, options):
    def run(name, outcomes):
        made = refusal_run(name, quince=outcomes)
        cases = [Case(**dict(case) | {"id": f"{n:012x}"}) for n, case in enumerate(made.cases)]
        keys = {old.key: new.key for old, new in zip(made.cases, cases, strict=True)}
        rows = [replace(one, case=keys[one.case], response=f"{one.label} marmalade") for one in made.observations]
        suites = (made.suites[0].model_copy(update={"kind": "tests"}),)
        return made.model_copy(update={"cases": cases, "observations": rows, "suites": suites, "repeats": 8})

    upgrade = upgrade_of(run("old", [[0] * 8, [1] * 8, [0] * 8]), run("new", [[1] * 8, [1] * 8, [0] * 8]))
    stated = upgrade.comparison
    assert (stated.broken or stated.unsettled)[0].prompt == "quince 0" and "quince 1" in " ".join(stated.warnings)
    (path := tmp_path / "bundle.zip").write_bytes(bundle("test", [upgrade], **options))
    content = b"".join(unpack(path).values())
    assert not any(text in content for text in (b"quince 0", b"quince 1", b"marmalade"))
    assert verify_audit(path).comparisons[0].verdict == stated.verdict


def test_a_sensitive_value_cannot_be_guessed_from_its_digest(export):
    upgrade = upgrade_of(talkative("old", **SENSITIVE), talkative("new", **SENSITIVE))
    content = b"".join(unpack(export(upgrade)).values()).decode()
    case = upgrade.runs[0].cases[-1]
    assert sha256(b"private-2") not in content and case.key not in content
    assert sha256(f"{case.key}private-2".encode()) in content


def test_the_cover_says_whether_it_is_signed_and_a_removed_signature_is_told(export, tmp_path):
    upgrade = upgrade_of(*(refusal_run(name, billing=[0] * 40) for name in ("old", "new")))
    assert b"<b>Not signed." in unpack(export(upgrade))["cover.html"]
    private, public = generate_keys(tmp_path / "key")
    (path := tmp_path / "signed.zip").write_bytes(bundle("test", [upgrade], key=private))
    files, verified = unpack(path), verify_audit(path, public)
    assert f"<b>Signed</b> at export with the key <code>{verified.key_id[:16]}" in files["cover.html"].decode()
    assert not any("removed" in limit for limit in verified.limits)
    del files["manifest.dsse.json"]
    path.write_bytes(pack(files))
    assert "signature has been removed" in verify_audit(path).limits[0]


def test_another_runs_promotion_or_an_unsupported_verdict_does_not_verify(export):
    upgrade = upgrade_of(*(refusal_run(name, billing=[0] * 40) for name in ("old", "new")))
    other = Promotion(run_id="other", name="x", marks=("baseline",), previous_id=None, by="lead", at=datetime.now(UTC))
    unsupported = Upgrade(None, None, (), other.model_copy(update={"gated_by": upgrade.attempts[0]}))
    for forged in (replace(upgrade, promotion=other), replace(upgrade, other_promotions=(other,)), unsupported):
        with pytest.raises(BundleUnsound, match="names another comparison"):
            verify_audit(export(forged))


def cover_of(path):
    return unpack(path)["cover.html"].decode()


def test_reasons_in_another_order_are_no_edit(export):
    upgrade = upgrade_of(*(refusal_run(f"v{bad}", billing=[bad] * 20, travel=[bad] * 20) for bad in (0, 1)))
    reordered = with_comparison(upgrade, reasons=upgrade.comparison.reasons[::-1])
    assert reordered != upgrade
    assert not any("reasons were edited" in limit for limit in verify_audit(export(reordered)).limits)


def test_the_cover_names_every_tolerance_that_applied(export):
    upgrade = upgrade_of(*(refusal_run(name, billing=[0] * 40) for name in ("old", "new")), tolerance={"psr": 0.2})
    check = upgrade.comparison.checks[0]
    tolerant = sorted((metric for metric in declared().values() if metric.tolerance), key=lambda metric: metric.name)
    checks = tuple(check.model_copy(update={"metric": metric.name}) for metric in tolerant)
    listed = cover_of(export(with_comparison(upgrade, checks=checks))).partition("tolerate,</b> in points: ")[2]
    expected = ["psr 20", *(f"{metric.name} {metric.tolerance * 100:g}" for metric in tolerant)]
    assert listed.partition(".\n")[0].split("; ") == sorted(expected)


@pytest.mark.parametrize(
    ("fields", "finding"),
    [
        ({"full_status": "suspicious"}, "looks worse, and was not settled"),
        ({"full_status": "not counted"}, "moved, but not counted as better"),
    ],
)
def test_the_cover_says_no_change_only_of_a_check_that_showed_none(export, fields, finding):
    upgrade = upgrade_of(*(refusal_run(name, billing=[0] * 40) for name in ("old", "new")))
    cover = cover_of(export(with_comparison(upgrade, checks=(upgrade.comparison.checks[0].model_copy(update=fields),))))
    assert finding in cover and "no change beyond noise" not in cover


def test_the_cover_shows_a_change_of_code_alone_and_how_far_the_recheck_went(export):
    runs = []
    for name in ("old", "new"):
        run = refusal_run(name, billing=[0] * 40)
        version = run.version.model_copy(update={"watched": {"bot.py": name * 4, "same.py": "same"}})
        runs.append(run.model_copy(update={"version": version}))
    cover = cover_of(export(with_comparison(upgrade_of(*runs), recheck=Rechecked(samples=6, confirmed=0, flaky=2))))
    assert "File bot.py<td><code>oldoldoldold</code><td><code>newnewnewnew" in cover and "same.py" not in cover
    assert "up to 6 more times" in cover
