"""What only fills MLflow's pages. No verdict reads any of it."""
