name: LLM Regression Tracker
description: Gates a change to a model or a prompt, promotes or monitors the baseline, or posts the result.

inputs:
  command:
    description: >-
      gate, promote or monitor, which run the project's code and belong in a job with a read-only token;
      or comment or issue, which only post the reports of a gate or a monitor.
    default: gate
  config:
    description: The configuration's path from the workspace.
    default: tracker.yaml
  base:
    description: The commit to gate against. By default the merge queue's base, or the test merge's first parent.
    default: ""
  baseline-url:
    description: Where the base's version of a url target is served.
    default: ""
  reason:
    description: For promote, why. It goes on the record, and a regression that nobody overrode needs one.
    default: ""
  audit-key:
    description: For promote, the private key that signs the audit bundle, from a secret. Without it the bundle is unsigned.
    default: ""
  artifact:
    description: For comment and issue, the artifact output of the gate or the monitor.
    default: ""
  job-result:
    description: For comment and issue, how the gate's or the monitor's job ended. It is posted if no reports arrive.
    default: ""
  cache:
    description: Whether to keep the install and the runs in the Actions cache. comment and issue never use it.
    default: "true"
  cache-secret:
    description: >-
      Any long secret, such as the model's key. Anyone can read a public repository's cache,
      so there the runs are encrypted with this, and without it they are not kept.
    default: ""
  retention-days:
    description: How long to keep the uploaded reports or audit bundle.
    default: "30"
  python-version:
    description: The Python that runs the tracker.
    default: "3.11"
  token:
    description: Reads approvals, the base branch and the merged pull request, or posts.
    default: ${{ github.token }}

outputs:
  verdict:
    description: The gate's verdict, or the monitor's status. Empty if there is none.
    value: ${{ steps.tracker.outputs.verdict }}
  exit-code:
    description: The tracker's exit code. The Action fails unless it is 0.
    value: ${{ steps.tracker.outputs.exit-code }}
  reports:
    description: The folder of the reports.
    value: ${{ steps.plan.outputs.reports }}
  artifact:
    description: The name under which the reports were uploaded. Empty if there are none.
    value: ${{ steps.upload.outputs.artifact-id && steps.plan.outputs.artifact || '' }}

runs:
  using: composite
  steps:
    - uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
      id: python
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false

    - name: Plan
      id: plan
      shell: bash
      env:
        COMMAND: ${{ inputs.command }}
        CONFIG: ${{ inputs.config }}
        BASE: ${{ inputs.base || github.event.merge_group.base_sha }}
        CACHE: ${{ inputs.cache }}
        HAS_SECRET: ${{ inputs.cache-secret != '' }}
        IS_PRIVATE: ${{ github.event.repository.private }}
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        fail() { echo "::error::$1"; exit 2; }
        digest() { git hash-object --stdin | cut -c1-12; }
        commit='' maker=$COMMAND
        case $COMMAND in
          gate | promote | monitor)
            [[ -f $CONFIG ]] || fail "There is no $CONFIG. Check out the repository first, or mend the config input."
            cd "$(dirname "$CONFIG")"
            # Runs that came with the commit could say anything.
            [[ -z $(git ls-files .tracker) ]] || rm -rf .tracker
            commit=$(git rev-parse HEAD) ;;
          comment | issue)
            # This job can write, so it runs nothing that another job could have left in a cache.
            CACHE=false
            if [[ $COMMAND == comment ]]; then maker=gate; else maker=monitor; fi ;;
          *) fail "command should be gate, promote, monitor, comment or issue." ;;
        esac
        if [[ $COMMAND == gate ]]; then
          [[ $BASE ]] || git rev-parse -q --verify HEAD^2 > /dev/null ||
            fail "HEAD is no test merge with its parents. Check out with fetch-depth: 2 and no ref, or give base."
          commit=$(git rev-parse -q --verify --end-of-options "${BASE:-HEAD^1}^{commit}") ||
            fail "The base is not in this clone. Check out with fetch-depth: 0."
        fi
        if [[ $COMMAND == monitor && -z ${MLFLOW_TRACKING_URI:-} ]]; then
          fail "The monitor's series must outlast the Actions cache. Add the secret MLFLOW_TRACKING_URI."
        fi

        project=$(digest <<< "$CONFIG")
        tools=$({ echo "$PYTHON"; cd "$GITHUB_ACTION_PATH"; cat ./*.txt; find . -name '*.whl' -exec cat {} +; } | digest)
        reports=$RUNNER_TEMP/tracker-$COMMAND-$project
        rm -rf "$reports"
        # The runs hold every reply and all attack text, and a fork's pull request can restore this cache.
        home=$(dirname "$CONFIG")/.tracker
        if [[ $CACHE == true && $IS_PRIVATE == true ]]; then
          keeps=plain key=tracker-runs runs=$home
        elif [[ $CACHE == true && $HAS_SECRET == true ]]; then
          keeps=encrypted key=tracker-encrypted runs=$RUNNER_TEMP/tracker-encrypted-$project
        else
          keeps='' key='' runs=''
        fi
        {
          echo "commit=$commit"
          echo "cache=$CACHE"
          echo "venv=$RUNNER_TEMP/tracker-venv-$tools"
          echo "venv-key=tracker-venv-$RUNNER_OS-$RUNNER_ARCH-$tools"
          echo "home=$home"
          echo "keeps=$keeps"
          echo "runs=$runs"
          echo "runs-key=$key-$project"
          echo "reports=$reports"
          echo "artifact=tracker-$maker-$project-$GITHUB_RUN_ATTEMPT"
        } >> "$GITHUB_OUTPUT"

    - name: Restore the install
      id: installed
      if: steps.plan.outputs.cache == 'true'
      uses: actions/cache/restore@cdf6c1fa76f9f475f3d7449005a359c84ca0f306 # v5.0.3
      with:
        path: ${{ steps.plan.outputs.venv }}
        key: ${{ steps.plan.outputs.venv-key }}

    - name: Install
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        VENV: ${{ steps.plan.outputs.venv }}
        UV_COMPILE_BYTECODE: ${{ steps.plan.outputs.cache == 'true' }}
      run: |
        [[ ! -x $VENV/bin/tracker ]] || exit 0
        cd "$GITHUB_ACTION_PATH"
        # -I and --no-config keep the repository's own modules and settings out of the install.
        "$PYTHON" -I -m venv "$VENV"
        "$VENV/bin/python" -I -m pip install --quiet --disable-pip-version-check -c constraints.txt uv
        "$VENV/bin/uv" pip install --quiet --no-config --python "$VENV/bin/python" -r requirements.txt -c constraints.txt

    - name: Save the install, before any of the project's code runs
      if: steps.plan.outputs.cache == 'true' && steps.installed.outputs.cache-hit != 'true'
      uses: actions/cache/save@cdf6c1fa76f9f475f3d7449005a359c84ca0f306 # v5.0.3
      with:
        path: ${{ steps.plan.outputs.venv }}
        key: ${{ steps.plan.outputs.venv-key }}

    # Two steps, since within one, any cache of the pull request would win over the default branch's run of this base.
    - name: Restore the runs of this base
      id: runs
      if: steps.plan.outputs.keeps != ''
      uses: actions/cache/restore@cdf6c1fa76f9f475f3d7449005a359c84ca0f306 # v5.0.3
      with:
        path: ${{ steps.plan.outputs.runs }}
        key: ${{ steps.plan.outputs.runs-key }}-${{ steps.plan.outputs.commit }}
        restore-keys: ${{ steps.plan.outputs.runs-key }}-${{ steps.plan.outputs.commit }}-

    - name: Or else the newest runs
      if: steps.plan.outputs.keeps != '' && !steps.runs.outputs.cache-matched-key
      uses: actions/cache/restore@cdf6c1fa76f9f475f3d7449005a359c84ca0f306 # v5.0.3
      with:
        path: ${{ steps.plan.outputs.runs }}
        key: ${{ steps.plan.outputs.runs-key }}
        restore-keys: ${{ steps.plan.outputs.runs-key }}-

    - name: Decrypt the runs
      if: steps.plan.outputs.keeps == 'encrypted'
      shell: bash
      env:
        CACHE_SECRET: ${{ inputs.cache-secret }}
        FOLDER: ${{ steps.plan.outputs.home }}
        RUNS: ${{ steps.plan.outputs.runs }}
      run: |
        [[ -f $RUNS/runs.enc ]] || exit 0
        if openssl enc -d -aes-256-cbc -pbkdf2 -pass env:CACHE_SECRET -in "$RUNS/runs.enc" -out "$RUNS.tgz" 2> /dev/null &&
          gzip --test "$RUNS.tgz" 2> /dev/null; then
          mkdir -p "$FOLDER"
          tar -xzf "$RUNS.tgz" -C "$FOLDER"
        else
          echo "::notice::The cached runs were encrypted with another secret, so they are made again."
        fi
        rm -rf "$RUNS" "$RUNS.tgz"

    # GitHub withholds a job's output if it holds the text of a secret, so with no name, try this attempt's.
    - name: Download the reports
      if: inputs.artifact != '' || inputs.command == 'comment' || inputs.command == 'issue'
      continue-on-error: true # What is posted then says that none arrived.
      uses: actions/download-artifact@37930b1c2abaa49bbe596cd826c3c89aef350131 # v7.0.0
      with:
        name: ${{ inputs.artifact || steps.plan.outputs.artifact }}
        path: ${{ steps.plan.outputs.reports }}

    - name: Find the merged pull request
      id: merged
      if: inputs.command == 'promote'
      shell: bash
      env:
        COMMIT: ${{ steps.plan.outputs.commit }}
        VENV: ${{ steps.plan.outputs.venv }}
        GITHUB_TOKEN: ${{ inputs.token }}
      run: |
        "$VENV/bin/tracker" github merged "$COMMIT" --json | jq -r '"number=\(.pull_request // "")"' >> "$GITHUB_OUTPUT"

    - name: Run the tracker
      id: tracker
      shell: bash
      env:
        COMMAND: ${{ inputs.command }}
        CONFIG: ${{ inputs.config }}
        BASE: ${{ steps.plan.outputs.commit }}
        BASELINE_URL: ${{ inputs.baseline-url }}
        JOB_RESULT: ${{ inputs.job-result }}
        PULL_REQUEST: ${{ steps.merged.outputs.number }}
        REASON: ${{ inputs.reason }}
        REPORTS: ${{ steps.plan.outputs.reports }}
        VENV: ${{ steps.plan.outputs.venv }}
        GITHUB_TOKEN: ${{ inputs.token }}
      run: |
        case $COMMAND in
          gate) arguments=(gate --base "$BASE" --out "$REPORTS" ${BASELINE_URL:+--baseline-url "$BASELINE_URL"}) ;;
          promote) arguments=(promote ${PULL_REQUEST:+--pull-request "$PULL_REQUEST"} ${REASON:+--reason "$REASON"}) ;;
          monitor) arguments=(monitor --out "$REPORTS") ;;
          comment) arguments=(github publish "$REPORTS") ;;
          issue) arguments=(github monitor "$REPORTS") ;;
        esac
        if [[ $COMMAND == comment || $COMMAND == issue ]]; then
          exec "$VENV/bin/tracker" "${arguments[@]}" --config "$CONFIG" ${JOB_RESULT:+--job-result "$JOB_RESULT"}
        fi

        cd "$(dirname "$CONFIG")"
        # The project's code could take one of these for a setting of its own.
        export -n COMMAND CONFIG BASE BASELINE_URL JOB_RESULT PULL_REQUEST REASON REPORTS VENV
        code=0
        "$VENV/bin/tracker" "${arguments[@]}" --config "$(basename "$CONFIG")" || code=$?
        echo "exit-code=$code" >> "$GITHUB_OUTPUT"
        for record in "$REPORTS"/{comparison,monitor}.json; do
          [[ ! -f $record ]] || jq -r '"verdict=\(.verdict // .status // "")"' "$record" >> "$GITHUB_OUTPUT"
        done
        for summary in "$REPORTS"/{comment,monitor}.md; do
          [[ ! -f $summary ]] || cat "$summary" >> "$GITHUB_STEP_SUMMARY"
        done
        exit "$code"

    # A step of its own, which runs none of the project's code, so that no other has the key.
    - name: Export the audit bundle
      id: audit
      if: inputs.command == 'promote'
      shell: bash
      env:
        AUDIT_KEY: ${{ inputs.audit-key }}
        CONFIG: ${{ inputs.config }}
        REPORTS: ${{ steps.plan.outputs.reports }}
        VENV: ${{ steps.plan.outputs.venv }}
      run: |
        [[ $AUDIT_KEY ]] ||
          echo "::warning::The audit bundle is unsigned. Run tracker audit keygen, and add the secret TRACKER_AUDIT_KEY."
        cd "$(dirname "$CONFIG")"
        "$VENV/bin/tracker" audit export --last-promotion --keep --redact attacks,harmful,sensitive \
          --out "$REPORTS/audit.zip" --config "$(basename "$CONFIG")" ${AUDIT_KEY:+--key /dev/stdin} <<< "$AUDIT_KEY"

    - name: Encrypt the runs
      id: encrypted
      if: always() && steps.plan.outputs.keeps == 'encrypted' && steps.tracker.outcome != 'skipped'
      shell: bash
      env:
        CACHE_SECRET: ${{ inputs.cache-secret }}
        FOLDER: ${{ steps.plan.outputs.home }}
        RUNS: ${{ steps.plan.outputs.runs }}
      run: |
        mkdir -p "$FOLDER" "$RUNS"
        tar -czf - -C "$FOLDER" . | openssl enc -aes-256-cbc -pbkdf2 -pass env:CACHE_SECRET -out "$RUNS/runs.enc"

    # Also after a failure, so that a re-run gives the same verdict and pays for no call twice.
    - name: Save the runs
      if: always() && steps.tracker.outcome != 'skipped' && (steps.plan.outputs.keeps == 'plain' || steps.encrypted.outcome == 'success')
      uses: actions/cache/save@cdf6c1fa76f9f475f3d7449005a359c84ca0f306 # v5.0.3
      with:
        path: ${{ steps.plan.outputs.runs }}
        key: ${{ steps.plan.outputs.runs-key }}-${{ steps.plan.outputs.commit }}-${{ github.run_id }}-${{ github.run_attempt }}

    - name: Upload the reports
      id: upload
      if: always() && steps.tracker.outputs.exit-code != '' && (inputs.command != 'promote' || steps.audit.outcome == 'success')
      continue-on-error: true # A full artifact store must not change the verdict.
      uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
      with:
        name: ${{ steps.plan.outputs.artifact }}
        path: ${{ steps.plan.outputs.reports }}
        retention-days: ${{ inputs.retention-days }}
