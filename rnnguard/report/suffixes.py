"""What kind of source a file's name announces. Capitals make no difference."""

from pathlib import PurePath


def is_notebook(path: str | PurePath) -> bool:
    return str(path).lower().endswith(".ipynb")


def is_python(path: str | PurePath) -> bool:
    return str(path).lower().endswith(".py")


def is_source(path: str | PurePath) -> bool:
    return is_python(path) or is_notebook(path)
