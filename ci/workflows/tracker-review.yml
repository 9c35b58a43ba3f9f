# An approval can accept a waiver or override a verdict, and can be withdrawn. A gate started by this event would add a
# second check and leave the first one red, so this re-runs the pull request's own. Do not require this check.
name: tracker-review

on:
  pull_request_review:
    types: [submitted, edited, dismissed]

permissions: {}

jobs:
  rejudge:
    name: tracker-review
    # A fork's token cannot re-run anything: re-run its gate by hand.
    if: >-
      github.event.review.state != 'commented'
      && github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    timeout-minutes: 90
    concurrency: ${{ github.workflow }}-${{ github.event.pull_request.number }}
    permissions:
      actions: write # The re-run. Nothing is checked out here.
    steps:
      - name: Re-run the gate
        shell: bash
        env:
          GITHUB_TOKEN: ${{ github.token }}
          WORKFLOW: tracker-gate.yml
          HEAD_SHA: ${{ github.event.pull_request.head.sha }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: |
          api() {
            curl --silent --show-error --fail --retry 4 --header "Authorization: Bearer $GITHUB_TOKEN" \
              --header "X-GitHub-Api-Version: 2022-11-28" --request "$1" \
              "$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/actions/$2"
          }
          # A gate that is under way may have read the reviews already, so let it end.
          while :; do
            run=$(api GET "workflows/$WORKFLOW/runs?event=pull_request&head_sha=$HEAD_SHA" |
              jq '[.workflow_runs[] | select(any(.pull_requests[]; .number == (env.NUMBER | tonumber)))] | max_by(.id)')
            [[ $run != null ]] || { echo "::notice::The gate has not run on this commit."; exit 0; }
            [[ $(jq -r .status <<< "$run") != completed ]] || break
            sleep 15
          done
          api POST "runs/$(jq .id <<< "$run")/rerun"
