"""Finding out what each prediction really depends on, by changing the input. Numbers decide; patterns only explain."""
