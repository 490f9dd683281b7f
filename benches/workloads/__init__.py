"""Each module's ``cases()`` yields the workloads of one area."""
