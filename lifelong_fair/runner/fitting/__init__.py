"""The ``fit`` that strategies are handed, on Lightning's Trainer."""
