"""A team's own checks that need no model."""
