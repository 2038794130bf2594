"""The backends, which execute plans. They check only index values and overlapping memory."""
