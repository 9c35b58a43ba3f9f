"""Grades that a model gives."""
