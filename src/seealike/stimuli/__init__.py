"""Images, their labels and their annotations."""
