"""Tests a series of nightly runs for a change."""
