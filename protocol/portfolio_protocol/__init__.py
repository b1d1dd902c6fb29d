"""The wire protocol between clients, the daemon and workers. `protocol/README.md` is its spec."""
