"""The commands by which people accept a change, or correct a grade."""
