"""From a grid's folder to the published records, and the tables and picture in the docs."""
