"""Gathers what a pair of runs has beyond the runs: fresh samples of both versions, and paired evidence."""
