"""Writes a new project, and its GitHub workflows."""
