"""Other libraries' spellings of the ops: `numpy`, `paddle` and `torch_scatter`."""
