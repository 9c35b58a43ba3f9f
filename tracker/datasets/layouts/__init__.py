"""Brings other tools' and public benchmarks' rows to the tracker's own columns."""
