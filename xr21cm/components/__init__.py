"""The parts of a model, one in each file."""
