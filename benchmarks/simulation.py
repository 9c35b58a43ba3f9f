"""Simulated versions, and one gate between two of them. Outcomes go straight into the product's paired table."""
