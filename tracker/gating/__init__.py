"""The gates, and promotion. A gate chooses its versions, then gathers, decides and saves."""
