"""The budgets that are set, the pace of spending, and how much to spend."""
