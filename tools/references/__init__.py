"""What writes tests/references."""
