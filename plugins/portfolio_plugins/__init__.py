"""The built-in engines, discovered by entry point like any other plugin."""
