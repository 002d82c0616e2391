"""The built-in strategies. They use only the public API, as a plug-in does."""
