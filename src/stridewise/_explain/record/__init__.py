"""Watches the user's code run, and turns its calls into steps."""
