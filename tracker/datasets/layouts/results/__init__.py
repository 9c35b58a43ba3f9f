"""The results that other harnesses write."""
