"""The gates, all run by `pipeline.run_gate`, and what follows a verdict: its reports and its promotion."""
