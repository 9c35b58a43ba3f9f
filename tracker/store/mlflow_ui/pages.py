"""The addresses of an experiment's pages in MLflow's UI."""

from dataclasses import dataclass
from urllib.parse import urlencode

from tracker.store import index


@dataclass(frozen=True)
class Pages:
    experiment_id: str
    root: str = "#"
    """By default the addresses are relative, for links within the UI."""

    def trend(self) -> str:
        return self._page("evaluation-runs", evalRunsSearchFilter=f"tags.`{index.MAIN_LINE_TAG}` = 'true'")

    def runs(self) -> str:
        return self._page("evaluation-runs")

    def run(self, run_id: str) -> str:
        return f"{self.root}/experiments/{self.experiment_id}/runs/{run_id}"

    def report(self, run_id: str) -> str:
        return f"{self.run(run_id)}/artifacts/{index.REPORT}"

    def side_by_side(self, baseline_id: str, candidate_id: str) -> str:
        return self._page(f"evaluation-runs/{baseline_id}/details", compare="true", compareRuns=candidate_id)

    def _page(self, path: str, **query: str) -> str:
        # An earlier release's experiment would open in the view for model training.
        return f"{self.root}/experiments/{self.experiment_id}/{path}?{urlencode(query | {'workflowType': 'genai'})}"
