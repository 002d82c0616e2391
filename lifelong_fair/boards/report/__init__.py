"""A leaderboard's page, documents and figures."""
