"""Draws a scene: as text for a terminal, as SVG, or as HTML."""
