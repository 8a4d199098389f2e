"""Use cases that reach other servers: pulling results, setting budgets, and the daily digest."""
