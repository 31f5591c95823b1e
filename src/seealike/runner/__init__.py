"""Running suites and checking models."""
