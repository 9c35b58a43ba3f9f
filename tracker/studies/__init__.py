"""Commands that inform a team, and gate nothing."""
