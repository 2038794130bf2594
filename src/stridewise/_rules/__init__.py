"""Rules for shapes, dtypes and indices that need no framework, backend or native code."""
