"""The records behind the published leaderboard: an archive per benchmark and track."""
