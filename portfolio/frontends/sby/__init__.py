"""SymbiYosys projects: their tasks, options, files and Yosys scripts."""
