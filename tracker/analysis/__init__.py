"""Metrics, paired tests and verdicts: pure functions of records, with no I/O."""
