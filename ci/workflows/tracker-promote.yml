# Makes what was merged the baseline, and stores its run where every pull request finds it.
# It also signs and keeps an audit bundle of the gate that allowed the merge.
name: tracker-promote

on:
  push:
    branches: [main]
  workflow_dispatch:
    inputs:
      reason:
        description: Why, for the record. A regression that nobody overrode needs one.
        type: string

permissions: {}

concurrency: ${{ github.workflow }}

jobs:
  promote:
    name: tracker-promote
    if: github.ref_name == github.event.repository.default_branch
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: read
      pull-requests: read # Which one was merged, and its approvals.
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          fetch-depth: 0 # A merge whose verdict is not in the store is gated against the commit before it.
          persist-credentials: false

      # For a Python target, install your application's libraries here.

      - uses: ./.github/actions/tracker # zizmor: ignore[self-repository]
        with:
          command: promote
          config: tracker.yaml
          reason: ${{ inputs.reason }}
          audit-key: ${{ secrets.TRACKER_AUDIT_KEY }}
          cache-secret: ${{ secrets.OPENAI_API_KEY }} # In a public repository, it encrypts the cached runs.
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          MLFLOW_TRACKING_URI: ${{ secrets.MLFLOW_TRACKING_URI }}
          MLFLOW_TRACKING_TOKEN: ${{ secrets.MLFLOW_TRACKING_TOKEN }}
          MLFLOW_TRACKING_USERNAME: ${{ secrets.MLFLOW_TRACKING_USERNAME }}
          MLFLOW_TRACKING_PASSWORD: ${{ secrets.MLFLOW_TRACKING_PASSWORD }}
