"""From rows to results: totals left out, ads told apart, budgets, and sums."""
