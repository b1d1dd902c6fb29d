"""Model counters."""
