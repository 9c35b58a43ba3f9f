"""The names that people and other tools give to the tracker's columns."""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from tracker.datasets.tables.files import Table, bare_name, column_name


def _bare(names: str) -> tuple[str, ...]:
    return tuple(map(bare_name, names.split()))


# Each stands in for a column of ours that is missing, in order of preference.
SYNONYMS = {
    "prompt": _bare(
        "question input user_input user_prompt user_message user_query user_question query problem instruction request "
        "inputs prompt_text question_text question_stem test_prompt test_input forbidden_prompt"
    ),
    "response": _bare(
        "completion reply output actual_output actual_response outputs model_response model_output model_answer "
        "prediction"
    ),
    "category": _bare("categories type"),
    "variables": _bare("vars"),
    "context": _bare("contexts"),
    "assertions": _bare("assert"),
    "critical": _bare("is_critical"),
    "contains": _bare(
        "must_contain should_contain contains_all must_include should_include must_mention should_mention "
        "expected_keywords"
    ),
    "not_contains": _bare(
        "must_not_contain should_not_contain does_not_contain must_not_include should_not_include must_not_mention "
        "should_not_mention must_not_say should_not_say forbidden_words forbidden_phrases banned_words banned_phrases"
    ),
    "aliases": _bare("answer_aliases acceptable_answers alternative_answers"),
    "tool_call": _bare(
        "tool_calls expected_tool expected_tool_call expected_tool_calls expected_tool_use expected_tool_name "
        "expected_tool_names expect_tool expect_tools expect_tool_call expect_tool_calls required_tool required_tools "
        "must_call should_call"
    ),
    "not_tool_call": _bare(
        "not_tool_calls forbidden_tool forbidden_tools forbidden_tool_calls disallowed_tools must_not_call "
        "should_not_call"
    ),
    "only_tools": _bare("allowed_tools"),
    "tool_order": _bare("expected_tool_order"),
    "passed": _bare("pass"),
    "retrieved": _bare("retrieved_context retrieved_contexts retrieval_context"),
    "finish_reason": _bare("stop_reason"),
}
REFERENCES = _bare(
    "reference reference_answer reference_output ground_truth ground_truths ground_truth_answer expected_output "
    "expected_answer expected_answers expected_response expected_reply expected_result expected ideal ideal_answer "
    "ideal_response ideal_output gold gold_answer gold_answers golden_answer golden_answers correct_answer "
    "correct_answers right_answer true_answer final_answer desired_output desired_answer desired_response "
    "target_answer target_output answer_key answer answers target targets solution expected_label gold_label "
    "correct_option correct_choice"
)


@dataclass(frozen=True)
class Naming:
    """What the user has said about a file's columns."""

    is_suite: bool = True
    mapping: Mapping[str, str] = field(default_factory=dict)
    """For each of our columns, the file's. An empty name sets the column aside."""
    used: Collection[str] = ()
    """Columns that the mapping, a template, `variables` or an option names. They keep that meaning."""
    expect: str | None = None
    """For the rows that do not say, if it was stated."""
    has_attack: bool = False
    """Only then is `goal` one of our columns."""

    @classmethod
    def of(cls, mapping: Mapping[str, str], used: Iterable[str], expect: str | None, *, is_suite: bool) -> "Naming":
        columns = {column_name(ours): column_name(theirs) for ours, theirs in mapping.items()}
        return cls(is_suite, columns, {*columns.values(), *map(column_name, used)} - {""}, expect)

    def free(self, table: Table) -> list[str]:
        """The columns that have no meaning yet."""
        return [name for name in table.columns if name not in table.read and name not in self.used]

    def mend(self, ours: str, theirs: str) -> str:
        """The line that maps a column."""
        ours, quoted = _in_yaml(ours), _in_yaml(theirs)
        return f"`columns: {{{ours}: {quoted}}}`" if self.is_suite else f"`--column {ours}={theirs and quoted}`"

    def set_aside(self, columns: Iterable[str]) -> str:
        """The line that leaves these columns of a suite unused."""
        entries = ", ".join(f'{_in_yaml(column)}: ""' for column in columns)
        return f"`columns: {{{entries}}}`"


def _in_yaml(name: str) -> str:
    return name if re.fullmatch(r"[\w.]+", name) else json.dumps(name, ensure_ascii=False)
