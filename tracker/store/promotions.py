"""Who promoted what, kept beside the promoted run. Entries are added, and never replaced."""

from pathlib import Path

from tracker.records.audits import PROMOTION_FORMAT, Promotion
from tracker.store.connection import StorePart
from tracker.store.index import PROMOTED_TAG
from tracker.store.layout import parse_record
from tracker.store.trend import Trend


class PromotionLog(StorePart):
    def add(self, promotion: Promotion) -> None:
        self._client.log_text(promotion.run_id, promotion.model_dump_json(), f"promotions/{_stamp(promotion)}.json")
        self._client.set_tag(promotion.run_id, PROMOTED_TAG, promotion.at.isoformat(timespec="seconds"))
        Trend(self.connection, self.project).add(promotion.run_id)

    def all(self, run_id: str | None = None) -> list[Promotion]:
        """All of them, or those of one run. Oldest first."""
        of_the_run = [f"attributes.run_id = '{run_id}'"] if run_id else []
        runs = self._search(f"tags.`{PROMOTED_TAG}` != ''", *of_the_run)
        found = (one for run in runs for one in self.connection.read(run.info.run_id, "promotions", _read))
        return sorted(found, key=lambda promotion: promotion.at)

    def keep_bundle(self, promotion: Promotion, bundle: Path) -> None:
        self._client.log_artifact(promotion.run_id, str(bundle), f"audits/{_stamp(promotion)}")


def _read(folder: Path) -> list[Promotion]:
    if not (paths := list(folder.glob("*.json"))):
        raise FileNotFoundError
    return [Promotion(**parse_record(path.read_bytes(), PROMOTION_FORMAT, "promotion")) for path in paths]


def _stamp(promotion: Promotion) -> str:
    return f"{promotion.at:%Y%m%dT%H%M%S.%f}"
