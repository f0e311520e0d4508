"""The parts of the one `Session`. None of them holds anything at module level."""
