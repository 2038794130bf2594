"""What is true of arrays whoever holds them and whoever computes. No framework, no native code."""
