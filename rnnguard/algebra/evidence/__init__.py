"""What shows the role of an axis."""
