"""Word-level terms and transition systems. Nothing here imports NumPy, since the client builds them."""
