"""Many runs: a grid makes them, a ranking compares them, and a report shows it."""
