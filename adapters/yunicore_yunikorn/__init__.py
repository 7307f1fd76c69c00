"""Apache YuniKorn's config, scheduler interface and REST API on yunicore."""

from yunicore_yunikorn.config import SchedulerConfig, parse_config
from yunicore_yunikorn.quantity import parse_quantity

__all__ = ["SchedulerConfig", "parse_config", "parse_quantity"]
