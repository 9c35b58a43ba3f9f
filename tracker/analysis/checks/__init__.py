"""Tests each gated metric, overall and by category."""
