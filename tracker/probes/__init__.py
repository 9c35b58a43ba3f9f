"""The ways in which a case is put to a model."""
