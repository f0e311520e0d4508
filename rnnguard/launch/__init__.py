"""Runs a script as Python would: its ranks, its forks, and the files that it writes. No torch."""
