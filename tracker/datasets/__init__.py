"""Reads golden sets and recorded results, and checks them with Great Expectations."""

from tracker.datasets.expectations import Expectations
from tracker.datasets.recorded import Recorded, read_recorded
from tracker.datasets.suites import GoldenSet, golden_sets, load_suites
