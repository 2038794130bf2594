"""Turns steps into one description of the picture, which every renderer draws."""
