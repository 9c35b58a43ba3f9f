# Runs the baseline again each night, and keeps one issue about a model that changed with no pull request.
# Its series needs a store that lasts: add the secret MLFLOW_TRACKING_URI, then set the variable TRACKER_MONITOR to true.
name: tracker-monitor

on:
  schedule:
    - cron: "23 3 * * *"
  workflow_dispatch:

permissions: {}

concurrency: ${{ github.workflow }}

jobs:
  monitor:
    name: tracker-monitor
    if: vars.TRACKER_MONITOR == 'true' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    timeout-minutes: 180
    permissions:
      contents: read
    outputs:
      artifact: ${{ steps.tracker.outputs.artifact }}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false

      # For a Python target, install your application's libraries here.

      - uses: ./.github/actions/tracker # zizmor: ignore[self-repository]
        id: tracker
        with:
          command: monitor
          config: tracker.yaml
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          MLFLOW_TRACKING_URI: ${{ secrets.MLFLOW_TRACKING_URI }}
          MLFLOW_TRACKING_TOKEN: ${{ secrets.MLFLOW_TRACKING_TOKEN }}
          MLFLOW_TRACKING_USERNAME: ${{ secrets.MLFLOW_TRACKING_USERNAME }}
          MLFLOW_TRACKING_PASSWORD: ${{ secrets.MLFLOW_TRACKING_PASSWORD }}

  issue:
    name: tracker-issue
    needs: monitor
    if: ${{ !cancelled() && needs.monitor.result != 'skipped' }}
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: read
      issues: write # The one issue.
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false

      - uses: ./.github/actions/tracker # zizmor: ignore[self-repository]
        with:
          command: issue
          config: tracker.yaml
          artifact: ${{ needs.monitor.outputs.artifact }}
          job-result: ${{ needs.monitor.result }}
