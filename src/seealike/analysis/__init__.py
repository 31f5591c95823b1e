"""Scores, leaderboards and reports from stored rows. Nothing here imports torch."""
