"""The addresses of an experiment's pages in MLflow's UI."""

import json
from dataclasses import dataclass
from urllib.parse import urlencode

from tracker.store import index

AGAINST_TAG = "against"
"""On a candidate's traces: the first 8 digits of the run that they were chosen against."""


@dataclass(frozen=True)
class Pages:
    experiment_id: str
    root: str = "#"
    """By default the addresses are relative, for links within the UI."""
    has_evaluations: bool = True
    """An older server has only the pages for model training."""

    def trend(self) -> str:
        main_line = f"tags.`{index.MAIN_LINE_TAG}` = 'true'"
        if not self.has_evaluations:
            return f"{self.runs()}?{urlencode({'searchFilter': main_line, 'compareRunsMode': 'CHART'})}"
        return self._page("evaluation-runs", evalRunsSearchFilter=main_line)

    def runs(self) -> str:
        if not self.has_evaluations:
            return f"{self.root}/experiments/{self.experiment_id}"
        return self._page("evaluation-runs")

    def run(self, run_id: str) -> str:
        return f"{self.root}/experiments/{self.experiment_id}/runs/{run_id}"

    def report(self, run_id: str) -> str:
        return f"{self.run(run_id)}/artifacts/{index.REPORT}"

    def side_by_side(self, baseline_id: str, candidate_id: str) -> str:
        if not self.has_evaluations:
            both = {"runs": json.dumps([baseline_id, candidate_id]), "experiments": json.dumps([self.experiment_id])}
            return f"{self.root}/compare-runs?{urlencode(both)}"
        # Each run may also have the cases of its other comparisons.
        of_pair = json.dumps([{"field": "tag", "key": AGAINST_TAG, "operator": "=", "value": baseline_id[:8]}])
        path = f"evaluation-runs/{baseline_id}/details"
        return self._page(path, compare="true", compareRuns=candidate_id, comparisonFilters=of_pair)

    def _page(self, path: str, **query: str) -> str:
        # An earlier release's experiment would open in the view for model training.
        return f"{self.root}/experiments/{self.experiment_id}/{path}?{urlencode(query | {'workflowType': 'genai'})}"
