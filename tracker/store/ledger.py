"""Who promoted what, kept beside the promoted run. Entries are added, and never replaced."""

import json
import tempfile
from pathlib import Path

from tracker.errors import StoreError
from tracker.records.audits import PROMOTION_FORMAT, Promotion
from tracker.store.connection import Connection
from tracker.store.index import PROMOTED_TAG
from tracker.store.trend import Trend


class Ledger:
    def __init__(self, connection: Connection, project: str) -> None:
        self._connection, self._project = connection, project
        self._client = connection.client

    def add(self, promotion: Promotion) -> None:
        with self._connection.translating():
            self._client.log_text(promotion.run_id, promotion.model_dump_json(), f"promotions/{_stamp(promotion)}.json")
            self._client.set_tag(promotion.run_id, PROMOTED_TAG, promotion.at.isoformat(timespec="seconds"))
        Trend(self._connection, self._project).add(promotion.run_id)

    def promotions(self) -> list[Promotion]:
        """Oldest first."""
        found = []
        with self._connection.translating():
            for run in self._connection.search(self._project, f"tags.`{PROMOTED_TAG}` != ''"):
                with tempfile.TemporaryDirectory() as scratch:
                    folder = Path(self._client.download_artifacts(run.info.run_id, "promotions", scratch))
                    found += [json.loads(path.read_bytes()) for path in folder.glob("*.json")]
        if any(document["format"] > PROMOTION_FORMAT for document in found):
            raise StoreError("A promotion was stored by a newer tracker. Upgrade to read it.")
        return sorted(map(Promotion.model_validate, found), key=lambda promotion: promotion.at)

    def keep_bundle(self, promotion: Promotion, bundle: Path) -> None:
        with self._connection.translating():
            self._client.log_artifact(promotion.run_id, str(bundle), f"audits/{_stamp(promotion)}")


def _stamp(promotion: Promotion) -> str:
    return f"{promotion.at:%Y%m%dT%H%M%S.%f}"
