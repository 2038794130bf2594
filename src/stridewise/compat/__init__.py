"""Other libraries' spellings of the ops: `paddle` and `torch_scatter`."""
