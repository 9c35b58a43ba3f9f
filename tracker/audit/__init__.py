"""Evidence that an auditor can check with no store, no network and no model."""
