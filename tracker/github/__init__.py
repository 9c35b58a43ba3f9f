"""Talks to GitHub. Reads a comparison, and never computes one."""
