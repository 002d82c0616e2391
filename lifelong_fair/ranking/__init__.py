"""From a grid's records to a leaderboard. It trains nothing, and needs no data."""
