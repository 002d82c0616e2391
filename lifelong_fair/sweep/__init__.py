"""Many runs at once: benchmarks x strategies x settings x seeds."""
