"""Checks of types and sizes, and the axes that users declare."""
