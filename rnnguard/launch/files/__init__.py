"""Leaving every file as it was when a run is cut short.

The script works on its real files, so it reads back what it wrote, and a run that ends by itself has nothing to undo.
`changes` tells the `keeper` of each change just before it happens, the keeper puts the original on the `shelf`, and
`restoring` takes it down again.
"""
