"""One file for each family of ops: how it is read, traced, checked and drawn."""
