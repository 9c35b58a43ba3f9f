"""Makes a bundle. The same upgrades, redaction and key give the same bytes."""

import hashlib
import json
from collections.abc import Collection, Sequence
from pathlib import Path

from tracker.audit import archive, signing
from tracker.audit.contents import Index, Upgrade, folders, write_upgrade
from tracker.audit.redaction import Redactor, chosen_kinds
from tracker.audit.views import views
from tracker.libraries import installed

MANIFEST = "manifest.json"
ENVELOPE = "manifest.dsse.json"
STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
PREDICATE_TYPE = "urn:llm-regression-tracker:audit"


def bundle(project: str, upgrades: Sequence[Upgrade], redact: Collection[str] = (), key: Path | None = None) -> bytes:
    signer = signing.load_signer(key) if key else None
    index = Index(
        project=project, upgrades=folders(len(upgrades)), redacted=chosen_kinds(redact), libraries=installed()
    )
    if index.redacted:
        upgrades = list(map(Redactor(index.redacted, upgrades).upgrade, upgrades))
    files = records(index, upgrades) | views(index, upgrades)
    statement = {
        "_type": STATEMENT_TYPE,
        "subject": [{"name": name, "digest": {"sha256": sha256(files[name])}} for name in sorted(files)],
        "predicateType": PREDICATE_TYPE,
        "predicate": index.model_dump(mode="json"),
    }
    files[MANIFEST] = json.dumps(statement, indent=2).encode() + b"\n"
    if signer:
        files[ENVELOPE] = signing.sign(files[MANIFEST], signer)
    return archive.pack(files)


def records(index: Index, upgrades: Sequence[Upgrade]) -> dict[str, bytes]:
    return dict(file for pair in zip(index.upgrades, upgrades, strict=True) for file in write_upgrade(*pair))


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
