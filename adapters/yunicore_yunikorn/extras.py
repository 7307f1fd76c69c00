"""The libraries of the extra `yunikorn` are imported on first use."""

from functools import partial

from yunicore import plugins

require = partial(plugins.require, extra="yunikorn")
