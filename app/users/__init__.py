"""Use cases of accounts, teams and invitations."""
