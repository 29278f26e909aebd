"""What the check and the benchmark on Ray share."""
