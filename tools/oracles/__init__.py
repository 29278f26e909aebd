"""The ways to get an expected answer that several families share."""
