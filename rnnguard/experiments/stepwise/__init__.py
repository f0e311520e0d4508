"""Generation, checked against a recorded pass over whole sequences."""
