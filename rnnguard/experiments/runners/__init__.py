"""Two ways to run a model on a changed input: replaying its recorded calls, and calling it again."""
