"""A model in use: saved, learning more, exported, audited, or as a scikit-learn classifier."""
