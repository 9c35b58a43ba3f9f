# Makes what was merged the baseline, and stores its run where every pull request finds it.
name: tracker-promote

on:
  push:
    branches: [main]
  workflow_dispatch:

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
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false

      # For a Python target, install your application's libraries here.

      - uses: ./.github/actions/tracker # zizmor: ignore[self-repository]
        with:
          command: promote
          config: tracker.yaml
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          MLFLOW_TRACKING_URI: ${{ secrets.MLFLOW_TRACKING_URI }}
          MLFLOW_TRACKING_TOKEN: ${{ secrets.MLFLOW_TRACKING_TOKEN }}
          MLFLOW_TRACKING_USERNAME: ${{ secrets.MLFLOW_TRACKING_USERNAME }}
          MLFLOW_TRACKING_PASSWORD: ${{ secrets.MLFLOW_TRACKING_PASSWORD }}
