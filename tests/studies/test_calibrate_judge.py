"""A judge against people's labels: of replies under a rubric, and of pairs."""

import judges
import pytest
from scipy.stats import binomtest


@pytest.fixture
def judged(workspace, server):
    workspace.configure(judge={"url": server.url, "model": "judge"})
    return workspace


def pair(old, new, label):
    return {"prompt": "When do you open?", "Baseline response": old, "Candidate response": new, "label": label}


def test_a_rubric_takes_pass_and_fail(judged, server):
    server.behave = lambda call: judges.answer("fail" if "Go away" in call.prompt else "pass")
    labelled = [("Go away.", "Fail")] * 3 + [("Whatever.", "fail"), ("Go away, please.", "pass")]
    labelled += [("Gladly, at nine.", "pass")] * 5
    case = {"prompt": "When do you open?", "rubric": "It is polite.", "contains": "never said"}
    judged.write_csv("labels.csv", [case | {"response": reply, "label": label} for reply, label in labelled])
    found = judged.tracker("calibrate", "labels.csv", "--json").json
    assert found["confusion"] == {"fail": {"fail": 3, "pass": 1}, "pass": {"fail": 1, "pass": 5}}
    assert found["recall_interval"] == pytest.approx(tuple(binomtest(3, 4).proportion_ci(method="wilson")), abs=1e-3)
    assert found["kappa_interval"][0] < found["kappa"] < found["kappa_interval"][1] < 1
    screen = judged.tracker("calibrate", "labels.csv").out
    assert "recall 0.75 (0.30 to 0.95)" in " ".join(screen.split())


def test_pairs_are_judged_in_both_orders_as_a_gate_does(judged, server):
    def judge(call):
        return judges.answer("second_worse") if "ten" in str(judges.evidence(call).values()) else judges.by_marker(call)

    server.behave = judge
    rows = [pair("At nine.", "WRONG", "worse"), pair("WRONG", "At nine.", "Better"), pair("At 9.", "At nine.", "same")]
    rows += [pair("At nine.", "At ten.", "worse"), pair("At nine.", "At nine.", "same"), pair("A.", "B.", "")]
    judged.write_csv("pairs.csv", rows)
    found = judged.tracker("calibrate", "pairs.csv", "--json").json
    assert found["confusion"] == {"better": {"better": 1}, "same": {"same": 2}, "worse": {"same": 1, "worse": 1}}
    assert (found["recall"], found["orders_agreed"]["value"], len(server.calls)) == (0.5, 0.75, 8)
    assert all(set(judges.evidence(call)) == {"user_message", "first_reply", "second_reply"} for call in server.calls)
    screen = judged.tracker("calibrate", "pairs.csv").out
    assert "Baseline: At nine. Candidate: At ten." in " ".join(screen.split())


@pytest.mark.parametrize(
    ("row", "said"),
    [
        (pair("A.", "B.", "wrose"), "Did you mean worse?"),
        ({"prompt": "Why?", "baseline_response": "A.", "label": "same"}, "baseline_response and candidate_response"),
        ({"prompt": "Why?", "response": "A.", "label": "worse"}, "baseline_response and candidate_response"),
        ({"prompt": "Why?", "response": "A.", "label": "pass"}, "a column named rubric"),
        ({"prompt": "Why?", "response": "A.", "rubric": "It is polite.", "label": "pass"}, "needs a judge"),
        (pair("A.", "B.", "same"), "Add `judge"),
    ],
)
def test_what_is_missing_is_named(workspace, row, said):
    workspace.configure()
    result = workspace.tracker("calibrate", workspace.write_csv("labels.csv", [row]))
    assert result.code == 2
    assert said in " ".join(result.err.split())
