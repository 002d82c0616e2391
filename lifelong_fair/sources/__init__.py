"""From files to columns of cells: benchmark downloads, and users' own files."""
