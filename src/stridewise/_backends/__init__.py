"""Who computes. A backend executes plans, and checks only the values of indices, and overlap."""
