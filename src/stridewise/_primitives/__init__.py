"""What each op means, described once: its options, its plan and its gradient. Nothing here runs."""
