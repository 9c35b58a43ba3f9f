"""DeepEval's goldens and test cases. Its other columns are synonyms of ours."""

from tracker.datasets.layouts.layout import tool_list

LAYOUTS = (tool_list("expected_tools", "tool_call"), tool_list("tools_called", "tool_calls"))
