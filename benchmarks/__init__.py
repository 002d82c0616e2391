"""The built-in benchmarks. They use only the public API, as a plug-in does."""
