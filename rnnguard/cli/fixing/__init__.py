"""`--fix`, `--diff` and `--add-ignore`. Changes are tried on a draft in memory, and written only once they pass."""
