"""The way of one operator: from its arguments to its results, its node and its derivative."""
