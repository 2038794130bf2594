"""Describes a picture as a scene, and draws that as text for a terminal, as SVG, or as HTML."""
