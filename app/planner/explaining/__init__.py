"""The last step to a plan: labels, reasons and alerts, in plain words."""
