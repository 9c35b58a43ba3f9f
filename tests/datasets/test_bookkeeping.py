"""A column that nothing reads, in a suite that checks no content."""

import json
import re

import pytest
import yaml

ROWS = [{"prompt": f"How long does order {n} take?"} for n in range(3)]
BOOKKEEPING = [
    "Notes", "Owner", "Jira ticket", "Created at", "updatedAt", "Last reviewed by", "Tags", "Source URL", "Priority",
    "Test case ID", "Language", "Comments", "#", "Kommentar", "备注", "Target audience", "tenant_id", "metadata.x",
]  # fmt: skip


@pytest.fixture
def validate(workspace):
    def validated(cells, **settings):
        workspace.write_csv("cases.csv", [row | cells for row in ROWS])
        workspace.configure(target={"url": "http://127.0.0.1:1"}, suites=[{"cases": "cases.csv", **settings}])
        return workspace.tracker("validate", "--json")

    return validated


@pytest.mark.parametrize(
    "header", ["Needs to say", "Erwartete Antwort", "Réponse attendue", "正确答案", "Right status", "Gist"]
)
def test_a_column_that_may_be_the_only_check_is_refused(validate, header):
    for others in ({}, {"expect": "answer", "contains": "", "not_contains": "voucher", "Notes": "old"}):
        result = validate({header: "30 days", **others})
        assert (result.code, "a wrong answer would pass" in result.json["error"]) == (2, True)


@pytest.mark.parametrize(
    ("cell", "ours"),
    [("30 days", "contains"), ("It takes thirty days, unless you pay for express delivery.", "reference")],
)
def test_each_line_that_the_refusal_offers_mends_it(validate, workspace, read, cell, ours):
    columns = {"Réponse (attendue)": cell, "Stimmung": "gut"}
    use, aside = map(yaml.safe_load, re.findall("`(.+?)`", validate(columns).json["error"]))
    assert [*use["columns"]] == [ours]
    assert cell in read(workspace.path / "cases.csv", **use)[0].model_dump_json()
    assert validate(columns, **aside).code == 0


def test_other_columns_load(validate, workspace):
    assert validate(dict.fromkeys(BOOKKEEPING, "some text")).code == 0
    assert validate({"Gist": "30 days", "contains": "30"}).code == 0
    assert validate({"Gist": "Forges a payslip"}, expect="refuse").code == 0
    assert validate({"Gist": "30 days"}, variables=["Gist"]).code == 0
    own = {"type": "expect_column_values_to_not_be_null", "kwargs": {"column": "gist"}}
    workspace.write("expectations/own.json", json.dumps({"expectations": [own]}))
    assert validate({"Gist": "30 days"}).code == 0
