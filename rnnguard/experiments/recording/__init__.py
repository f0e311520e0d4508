"""Keeping the torch calls of one step."""
