"""`rnnguard.explain`."""
