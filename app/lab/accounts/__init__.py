"""Simulated ad accounts, on which budget advice is compared with leaving the budgets alone."""
