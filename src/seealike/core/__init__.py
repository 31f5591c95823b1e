"""Records, keys, labels and errors that every layer shares."""
