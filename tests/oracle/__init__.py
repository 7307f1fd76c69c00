"""The meaning of a pass, as a plain loop on dicts and ints. It shares no code with `yunicore.planning`.

Nothing here is cached or clever: every total is summed from the units each time that it is needed.
"""

from tests.oracle.loop import Oracle

__all__ = ["Oracle"]
