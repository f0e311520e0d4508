"""The values and the state of a run, which the rest of the linter works on."""
