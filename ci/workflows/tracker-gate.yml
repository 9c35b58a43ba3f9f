# Require the check tracker-gate. Give that job no `if` or `needs`, and this workflow no `paths`:
# a skipped job counts as a success, and a skipped workflow leaves the check pending for ever.
name: tracker-gate

on:
  pull_request:
    types: [opened, synchronize, reopened, edited] # An edit can change the base branch.
  merge_group:

permissions: {}

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event.action == 'synchronize' }}

jobs:
  gate:
    name: tracker-gate
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions: # This job runs the pull request's code, so it only reads.
      contents: read
      pull-requests: read # Approvals.
    outputs:
      artifact: ${{ steps.tracker.outputs.artifact }}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          # A queue that rebases can put its base any number of commits back.
          fetch-depth: ${{ github.event_name == 'merge_group' && '0' || '2' }}
          persist-credentials: false

      - name: Take the tracker from the base, unless this change first adds it
        env:
          BASE: ${{ github.event.merge_group.base_sha || 'HEAD^1' }}
        run: |
          found=$(git ls-tree "$BASE" .github/actions/tracker)
          [[ -z $found ]] || git restore --source "$BASE" .github/actions/tracker

      # For a Python target, install your application's libraries here.

      - uses: ./.github/actions/tracker # zizmor: ignore[self-repository]
        id: tracker
        with:
          config: tracker.yaml
          cache-secret: ${{ secrets.OPENAI_API_KEY }} # In a public repository, it encrypts the cached runs.
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          MLFLOW_TRACKING_URI: ${{ secrets.MLFLOW_TRACKING_URI }}
          MLFLOW_TRACKING_TOKEN: ${{ secrets.MLFLOW_TRACKING_TOKEN }}
          MLFLOW_TRACKING_USERNAME: ${{ secrets.MLFLOW_TRACKING_USERNAME }}
          MLFLOW_TRACKING_PASSWORD: ${{ secrets.MLFLOW_TRACKING_PASSWORD }}

  comment:
    name: tracker-comment
    needs: gate
    # A fork's token cannot post. Its report is in the gate's summary.
    if: ${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository }}
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: read
      pull-requests: write # The comment.
      statuses: write # The status beside it.
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          fetch-depth: 2
          persist-credentials: false

      - name: Take the tracker from the base, unless this change first adds it
        run: |
          found=$(git ls-tree HEAD^1 .github/actions/tracker)
          [[ -z $found ]] || git restore --source HEAD^1 .github/actions/tracker

      - uses: ./.github/actions/tracker # zizmor: ignore[self-repository]
        with:
          command: comment
          config: tracker.yaml
          artifact: ${{ needs.gate.outputs.artifact }}
          job-result: ${{ needs.gate.result }}
