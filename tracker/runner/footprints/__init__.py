"""Finds what a version rests on beyond its block, and whether that has changed since.

`recording` makes a Python target's footprint as it runs, and `checking` holds a stored one against today's files.
"""
