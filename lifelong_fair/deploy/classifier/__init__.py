"""`FairClassifier`."""
