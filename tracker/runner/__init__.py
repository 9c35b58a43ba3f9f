"""Schedules the cases of a run."""
