"""Commands that make and check evidence for auditors."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from tracker.cli.common import ConfigOption, JsonOption, SetOption, command, open_project
from tracker.errors import UsageError

app = typer.Typer(name="audit", help="Export and verify evidence for auditors.", no_args_is_help=True)

Day = Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="Cover promotions; the day counts, in UTC.")]


@app.command()
def export(
    out: Annotated[Path, typer.Option(metavar="FILE", help="The ZIP to write.")],
    baseline: Annotated[str | None, typer.Argument(help="The run before the upgrade.")] = None,
    candidate: Annotated[str | None, typer.Argument(help="The run after it.")] = None,
    since: Day = None,
    until: Day = None,
    last: Annotated[bool, typer.Option("--last-promotion", help="Cover the last promotion.")] = False,
    keep: Annotated[bool, typer.Option("--keep", help="Also store a bundle of promotions in MLflow.")] = False,
    key: Annotated[Path | None, typer.Option(metavar="FILE", help="Sign with this private key.")] = None,
    redact: Annotated[
        list[str] | None,
        typer.Option(metavar="KIND", help="attacks, harmful, sensitive, prompts, replies, system-prompt or all."),
    ] = None,
    config: ConfigOption = None,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write the evidence for an upgrade, or for promotions, as one ZIP."""
    with command(as_json) as screen:
        from tracker.audit.export import sha256
        from tracker.workflows import auditing

        project, kinds = open_project(config, assignments), ",".join(redact or []).replace(",", " ").split()
        of_promotions = bool(since or until or last)
        if baseline and candidate and not (of_promotions or keep):
            auditing.export_audit(project, baseline, candidate, out, key=key, redact=kinds)
        elif of_promotions and not baseline:
            start, end = (moment.date() if moment else None for moment in (since, until))
            auditing.export_promotions(
                project, out, since=start, until=end, last=last, keep=keep, key=key, redact=kinds
            )
        else:
            raise UsageError("Name BASELINE and CANDIDATE, or choose promotions: --since, --until or --last-promotion.")
        screen.result(
            {"bundle": str(out), "sha256": sha256(out.read_bytes()), "signed": key is not None},
            f"Wrote {out}, {'signed' if key else 'unsigned'}. Its cover.html is the place to start.",
        )
        if not kinds:
            screen.note("It holds every reply, and any attack text. --redact leaves text out.")


@app.command()
def verify(
    file: Annotated[Path, typer.Argument(help="A bundle.")],
    key: Annotated[
        Path | None, typer.Option("--key", "--public-key", metavar="FILE", help="The signer's public key.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Check a bundle, and recompute its verdicts. Exits 0 if it is sound, whatever they are."""
    with command(as_json) as screen:
        from tracker.audit.verify import verify_audit
        from tracker.reporting.terminal import bullets, plain

        result = verify_audit(file, key)
        checked = [f"All {result.files} files match the manifest."]
        checked += [f"It was signed with the key given ({result.key_id})."] if result.key_id else []
        checked += [
            f"{one.baseline} → {one.candidate}: the observations give {one.verdict}, as stated."
            for one in result.comparisons
        ]
        screen.result(
            result.model_dump(mode="json"),
            plain(f"The bundle for {result.project} is sound.", "bold green"),
            bullets(checked, "✓"),
            bullets(result.limits, "!", "yellow"),
        )


@app.command()
def keygen(
    file: Annotated[Path, typer.Argument(help="For the private key; the public one gets .pub.")] = Path("audit-key"),
    as_json: JsonOption = False,
) -> None:
    """Make an Ed25519 key pair for signing bundles."""
    with command(as_json) as screen:
        from tracker.audit.signing import generate_keys

        private, public = generate_keys(file)
        screen.result(
            {"private_key": str(private), "public_key": str(public)},
            f"Wrote {private}, which signs. Keep it secret, and out of git.",
            f"Wrote {public}, which verifies. Give it to your auditors.",
        )
