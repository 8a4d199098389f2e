"""Use cases of accounts, teams and invitations. Each commits its own work."""
