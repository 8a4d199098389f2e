"""What the client really gets: later stages, profit, and the sales that the ads caused."""
