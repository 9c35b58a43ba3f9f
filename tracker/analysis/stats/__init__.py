"""Intervals and paired tests, on plain arrays."""
