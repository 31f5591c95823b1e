"""Planning, running and collecting the 16-way categorization study. No torch but to simulate."""
