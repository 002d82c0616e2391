"""A leaderboard for reading: Markdown, LaTeX, one page, and its figures."""
