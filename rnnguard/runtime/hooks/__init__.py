"""All that rnnguard changes in torch."""
