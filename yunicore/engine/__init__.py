"""Commands: each is checked in full, and only then emits its events. Also drives planning and deadlines."""
