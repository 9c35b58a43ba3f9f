"""Rules of the design that imports cannot show."""

import ast
from pathlib import Path

import tracker

PACKAGE = Path(tracker.__file__).parent


def makes_a_verdict(node):
    if not isinstance(node, ast.Call):
        return False
    name = getattr(node.func, "id", getattr(node.func, "attr", ""))
    return name in ("Comparison", "Monitoring", "Check") or (name == "model_copy" and "'verdict'" in ast.unparse(node))


def test_only_analysis_makes_a_verdict():
    makers = {p for p in PACKAGE.rglob("*.py") if any(map(makes_a_verdict, ast.walk(ast.parse(p.read_bytes()))))}
    assert {path.relative_to(PACKAGE).parts[0] for path in makers} == {"analysis"}
