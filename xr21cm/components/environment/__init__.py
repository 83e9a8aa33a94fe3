"""What surrounds the antenna."""
