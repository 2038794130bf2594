"""The benchmark: workloads, the peers' spellings of them, timing, and reports."""
