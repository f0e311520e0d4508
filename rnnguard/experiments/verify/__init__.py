"""`rnnguard.verify`."""
