"""Any strategy as a scikit-learn classifier."""
