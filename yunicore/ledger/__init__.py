"""The books. Rows are the truth; every total is a cache of a sum over rows, moved only by `totals`."""
