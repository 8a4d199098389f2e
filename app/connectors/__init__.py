"""Talks to ad platforms, sheets and webhooks over HTTP. Nothing here stores anything."""
