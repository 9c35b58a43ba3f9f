"""Who promoted what, kept beside the promoted run. Entries are added, and never replaced."""

import json
from pathlib import Path

from tracker.errors import StoreError
from tracker.records.audits import PROMOTION_FORMAT, Promotion
from tracker.store.connection import Records
from tracker.store.index import PROMOTED_TAG
from tracker.store.trend import Trend


class PromotionLog(Records):
    def add(self, promotion: Promotion) -> None:
        with self.connection.translating():
            self._client.log_text(promotion.run_id, promotion.model_dump_json(), f"promotions/{_stamp(promotion)}.json")
            self._client.set_tag(promotion.run_id, PROMOTED_TAG, promotion.at.isoformat(timespec="seconds"))
        Trend(self.connection, self.project).add(promotion.run_id)

    def all(self, run_id: str | None = None) -> list[Promotion]:
        """All of them, or those of one run. Oldest first."""
        query = f"tags.`{PROMOTED_TAG}` != ''" + (f" AND attributes.run_id = '{run_id}'" if run_id else "")
        with self.connection.translating():
            runs = list(self.connection.search(self.project, query))
        found = (one for run in runs for one in self.connection.read(run.info.run_id, "promotions", _read))
        return sorted(found, key=lambda promotion: promotion.at)

    def keep_bundle(self, promotion: Promotion, bundle: Path) -> None:
        with self.connection.translating():
            self._client.log_artifact(promotion.run_id, str(bundle), f"audits/{_stamp(promotion)}")


def _read(folder: Path) -> list[Promotion]:
    if not (documents := [json.loads(path.read_bytes()) for path in folder.glob("*.json")]):
        raise FileNotFoundError
    if any(document["format"] > PROMOTION_FORMAT for document in documents):
        raise StoreError("A promotion was stored by a newer tracker. Upgrade to read it.")
    return list(map(Promotion.model_validate, documents))


def _stamp(promotion: Promotion) -> str:
    return f"{promotion.at:%Y%m%dT%H%M%S.%f}"
