"""Looking back on a campaign: its history, its verdict and its report."""
