"""Tensors in source: the way from the interpreter's values into the algebra's operations."""
