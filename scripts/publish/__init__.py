"""From a grid's folder to the published records, and the tables and pictures in the docs."""
