"""A worker owns one machine's cores and memory. Native solver code runs only in its children."""
