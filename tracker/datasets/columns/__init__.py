"""From rows to cases."""
