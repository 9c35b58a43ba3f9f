"""Commands that make and check evidence for auditors."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from tracker import api
from tracker.cli.command import CONFIG, Context, command
from tracker.errors import UsageError

app = Typer(name="audit", help="Export and verify evidence for auditors.", no_args_is_help=True)

Day = Annotated[datetime | None, Option(formats=["%Y-%m-%d"], help="Cover promotions; the day counts, in UTC.")]


@command(app, CONFIG)
def export(
    cli: Context,
    out: Annotated[Path, Option(metavar="FILE", help="The ZIP to write.")],
    baseline: Annotated[str | None, Argument(help="The run before the upgrade.")] = None,
    candidate: Annotated[str | None, Argument(help="The run after it.")] = None,
    since: Day = None,
    until: Day = None,
    last: Annotated[bool, Option("--last-promotion", help="Cover the last promotion.")] = False,
    keep: Annotated[bool, Option("--keep", help="Also store a bundle of promotions in MLflow.")] = False,
    key: Annotated[Path | None, Option(metavar="FILE", help="Sign with this private key.")] = None,
    redact: Annotated[
        list[str] | None,
        Option(metavar="KIND", help="Leave out more: prompts, replies, system-prompt or all."),
    ] = None,
    include_sensitive: Annotated[
        bool, Option("--include-sensitive", help="Keep attacks, harmful replies and sensitive suites.")
    ] = False,
) -> None:
    """Write the evidence for an upgrade, or for promotions, as one ZIP."""
    from tracker.audit.archive import read_index
    from tracker.audit.contents import sha256
    from tracker.audit.redaction import KINDS

    project, kinds = cli.project(), ",".join(redact or []).replace(",", " ").split()
    options: dict[str, Any] = {"key": key, "redact": kinds, "include_sensitive": include_sensitive}
    of_promotions = bool(since or until or last)
    if baseline and candidate and not (of_promotions or keep):
        api.export_audit(project, baseline, candidate, out, **options)
    elif of_promotions and not baseline:
        start, end = (moment.date() if moment else None for moment in (since, until))
        api.export_promotions(project, out, since=start, until=end, last=last, keep=keep, **options)
    else:
        raise UsageError("Name BASELINE and CANDIDATE, or choose promotions: --since, --until or --last-promotion.")
    index = read_index(out)
    cli.result(
        {"bundle": str(out), "sha256": sha256(out.read_bytes()), "signed": key is not None, "redacted": index.redacted},
        f"Wrote {out}, {'signed' if key else 'unsigned'}. Its cover.html is the place to start.",
    )
    if index.redacted:
        keep_them = "" if include_sensitive or kinds else " --include-sensitive keeps them."
        cli.note(f"Withheld: {'; '.join(KINDS[kind] for kind in index.redacted)}.{keep_them}")
    if index.exposed:
        cli.note(f"Do not publish it. It holds {'; '.join(KINDS[kind] for kind in index.exposed)}.", "yellow")


@command(app)
def verify(
    cli: Context,
    file: Annotated[Path, Argument(help="A bundle.")],
    key: Annotated[
        Path | None, Option("--key", "--public-key", metavar="FILE", help="The signer's public key.")
    ] = None,
) -> None:
    """Check a bundle, and recompute its verdicts. Exits 0 if it is sound, whatever they are."""
    from tracker.reporting.terminal import bullets, plain

    result = api.verify_audit(file, key)
    checked = [f"All {result.files} files match the manifest."]
    checked += [f"It was signed with the key given ({result.key_id})."] if result.key_id else []
    checked += [
        f"{one.baseline} → {one.candidate}: the observations give {one.verdict}, as stated."
        for one in result.comparisons
    ]
    cli.result(
        result,
        plain(f"The bundle for {result.project} is sound.", "bold green"),
        bullets(checked, "✓"),
        bullets(result.limits, "!", "yellow"),
    )


@command(app)
def keygen(
    cli: Context,
    file: Annotated[Path, Argument(help="For the private key; the public one gets .pub.")] = Path("audit-key"),
) -> None:
    """Make an Ed25519 key pair for signing bundles."""
    from tracker.audit.signing import generate_keys

    private, public = generate_keys(file)
    cli.result(
        {"private_key": str(private), "public_key": str(public)},
        f"Wrote {private}, which signs. Keep it secret, and out of git.",
        f"Wrote {public}, which verifies. Give it to your auditors.",
    )
