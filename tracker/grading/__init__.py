"""Turns replies into labels."""
