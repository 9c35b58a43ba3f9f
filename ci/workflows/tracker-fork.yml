# Evaluates a fork's pull request with your model's key. Read the whole commit first: its configuration and its code
# can send that key anywhere. They get no write token and no MLflow login, and the tracker is this branch's.
name: tracker-fork

on:
  workflow_dispatch:
    inputs:
      number:
        description: The pull request's number
        type: number
        required: true
      commit:
        description: The full SHA of the commit that you reviewed
        type: string
        required: true

permissions: {}

concurrency: ${{ github.workflow }}-${{ inputs.number }}

env:
  TRACKER_PULL_REQUEST: ${{ inputs.number }}
  TRACKER_HEAD_SHA: ${{ inputs.commit }}

jobs:
  gate:
    name: tracker-fork
    runs-on: ubuntu-latest
    timeout-minutes: 60
    # On github.com, add `cache-mode: none` here, so that the fork's code cannot write to this branch's caches.
    permissions:
      contents: read
      pull-requests: read # Approvals.
    outputs:
      artifact: ${{ steps.tracker.outputs.artifact }}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false

      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          ref: refs/pull/${{ inputs.number }}/merge
          path: .pull-request
          fetch-depth: 2
          persist-credentials: false

      - name: Stop unless this is the commit that was reviewed
        run: |
          if [[ $(git -C .pull-request rev-parse HEAD^2) != "$TRACKER_HEAD_SHA" ]]; then
            echo "::error::The pull request is not at that commit. Review its newest one, and give all 40 characters."
            exit 2
          fi

      # For a Python target, install the application in .pull-request here.

      - uses: ./.github/actions/tracker # zizmor: ignore[self-repository]
        id: tracker
        with:
          config: .pull-request/tracker.yaml
          cache: false
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}

  comment:
    name: tracker-fork-comment
    needs: gate
    if: ${{ !cancelled() && (needs.gate.outputs.artifact != '' || needs.gate.result == 'success') }}
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: read
      pull-requests: write # The comment.
      statuses: write # The status beside it.
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false

      - uses: ./.github/actions/tracker # zizmor: ignore[self-repository]
        with:
          command: comment
          config: tracker.yaml
          artifact: ${{ needs.gate.outputs.artifact }}
          job-result: ${{ needs.gate.result }}
