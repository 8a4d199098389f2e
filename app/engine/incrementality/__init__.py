"""What the ads caused, learned from the business's own sales. `docs/outcomes.md` explains the method."""
