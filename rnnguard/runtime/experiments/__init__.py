"""Record the torch calls of one step, replay them with part of the input changed, and blame a call."""
