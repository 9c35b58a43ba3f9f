"""The gate on a pull request, which cannot weaken its own test."""
