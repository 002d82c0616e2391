"""A strategy's records and source, packed for the board and verified."""
