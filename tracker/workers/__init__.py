"""Calls functions in other processes: a team's own code, and libraries that are slow to load."""
