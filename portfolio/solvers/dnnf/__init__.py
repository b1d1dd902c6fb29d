"""Decision-DNNF: compiling a formula to it, and counting and sampling from it."""
