"""From a grid's records to a leaderboard's tables."""
