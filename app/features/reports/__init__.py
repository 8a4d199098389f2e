"""The report for the client."""
