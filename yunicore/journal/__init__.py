"""Where events are kept: the stored format, the stores, and recovery."""
