"""The published methods, free of storage and scoring."""
