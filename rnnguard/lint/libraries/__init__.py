"""What the functions and classes of Python's own library, torch, NumPy and einops do."""
