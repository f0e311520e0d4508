"""The folder that a trial puts on the path of the Pythons that it starts."""
