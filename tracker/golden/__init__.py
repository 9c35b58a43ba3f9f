"""Reads golden sets and recorded results, and checks them with Great Expectations."""

from tracker.golden.expectations import Expectations
from tracker.golden.recorded import Recorded, read_recorded
from tracker.golden.suites import GoldenSet, golden_sets, load_suites

__all__ = ["Expectations", "GoldenSet", "Recorded", "golden_sets", "load_suites", "read_recorded"]
