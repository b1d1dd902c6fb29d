"""Preprocessing and hashing that counters and samplers share."""
