"""Home and the digest: what to do across all campaigns."""
