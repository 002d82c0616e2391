"""All that knows a format older than today's, and takes what was stored to today's form."""
