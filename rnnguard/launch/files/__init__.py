"""Leaving the files as they were after a trial, which is a run with `--max-steps`.

The script works on its real files, so it reads back what it wrote. There are two ways to know what was there before:

- `intercepting` sees a change just before it happens, and `backups` sets the original aside. This works anywhere.
- For other writers, `listing` and `copies` record the working folder at the start. `attribution` and
  `open_files` tell which of the changes there the trial made.

Both write to the `journal`, from which `restoring` undoes the trial, even after a kill. `trial` ties them together.
"""

FOLDER_NAME = ".rnnguard-trials"
