"""Finding, loading and running networks."""
