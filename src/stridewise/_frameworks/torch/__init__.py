"""PyTorch. Its modules are imported only once torch itself has been."""
