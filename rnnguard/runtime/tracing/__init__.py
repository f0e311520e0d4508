"""Real torch calls, as events and labels."""
