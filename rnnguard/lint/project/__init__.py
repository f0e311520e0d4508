"""The files being linted: finding, reading and parsing them, and which of them matter."""
