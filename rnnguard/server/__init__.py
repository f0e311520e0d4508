"""The language server. It lints the text in an editor, and never imports torch or runs the user's code."""
