"""Turns source into events, with symbolic sizes. No torch.

Each folder imports only those before it: `project`, `core`, `tensors`, `libraries`, `interpreter`.
"""
