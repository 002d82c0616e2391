"""A suite's runs, in worker processes or on Slurm."""
