"""The SystemVerilog front end. `docs/architecture.md` describes its passes."""
