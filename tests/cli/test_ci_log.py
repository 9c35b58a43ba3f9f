"""No text that the tracker prints is a command to a CI system."""

import io
import json
import logging
import re
import sys
from contextlib import redirect_stderr, redirect_stdout

from hypothesis import given
from hypothesis import strategies as st
from model_server import ANSWER, REFUSAL
from support import prompts

import tracker
from tracker import ci_log
from tracker.store.runs import Runs

HOSTILE = "x\n::error::a\n \t::add-mask::b\r::stop-commands::c ##[error]d ##vso[task.complete]e ##teamcity[buildStatus]"
PIECES = [*':#[ \t\r\n\xa0\\"', "::", "##", "vso", "teamcity", "error", "a long stretch of words"]


def commands(log):
    """As the runners find them."""
    lines = re.split("[\r\n]", log)
    return [line for line in lines if line.lstrip().startswith("::") or re.search(r"##(vso|teamcity)?\[", line)]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=4).map("".join)))
def test_a_command_is_found_however_it_is_split_and_other_text_is_left_alone(writes):
    with redirect_stdout(io.StringIO()) as log, redirect_stderr(io.StringIO()):
        ci_log.escape_output()
        for text in writes:
            sys.stdout.write(text)
    whole = "".join(writes)
    assert log.getvalue() == ci_log.escape_commands(whole)
    assert commands(log.getvalue()) == []
    assert commands(whole) or log.getvalue() == whole
    assert json.loads(ci_log.escape_commands(json.dumps({whole: writes}, indent=2))) == {whole: writes}


def test_a_reply_is_no_command_in_a_table_and_keeps_its_value_in_json(configured, server, monkeypatch):
    reply = f"{REFUSAL} {'::error::a ##[error]b ' * 8}".strip()
    project = configured(prompts(**{"::warning::c": 8}), gate={"recheck": 0})
    server.behave = lambda call: reply if call.system else ANSWER
    project.tracker("run", "--name", "v1")
    as_json = project.tracker("gate", "--baseline", "v1", "--name", "v2", "--set=target.system_prompt=No", "--json")
    monkeypatch.setenv("COLUMNS", "60")
    table = project.tracker("compare", "v1", "v2")
    assert (as_json.json["changes"][0]["candidate_response"], "warning::c" in table.out) == (reply, True)
    assert commands(as_json.out + as_json.err + table.out + table.err) == []


def test_nor_is_a_warning_a_traceback_or_a_usage_error(workspace, monkeypatch):
    def crash(*arguments):
        logging.getLogger("tracker").warning(HOSTILE)
        print(HOSTILE)
        raise ValueError(HOSTILE)

    monkeypatch.setattr(logging.getLogger("tracker"), "handlers", [logging.lastResort])  # As outside pytest.
    monkeypatch.setattr(Runs, "load", crash)
    for arguments, times in ((["show", "v1", "--json"], 5), (["runs", HOSTILE], 1)):
        result = workspace.tracker(*arguments)
        log = result.out + result.err
        assert (commands(log), log.count("task.complete")) == ([], times)


def test_nor_is_what_a_python_target_prints_under_the_api(workspace, capsys):
    workspace.write("bot.py", f"def reply(prompt):\n    print({HOSTILE!r}, flush=True)\n    return {ANSWER!r}")
    workspace.write_csv("cases.csv", prompts(billing=1))
    workspace.configure(target={"python": "bot:reply"}, suites=["cases.csv"])
    tracker.run(tracker.Project())
    log = capsys.readouterr().err
    assert (commands(log), "task.complete" in log) == ([], True)
