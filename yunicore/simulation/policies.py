"""The named policies, and how one combines with a config."""

from typing import Literal, TypeVar

from msgspec.structs import replace

from yunicore import Backfill, Config, Queue

Policy = Literal["fcfs", "fair", "easy"]

_PRESETS: dict[Policy, Config] = {
    "fcfs": Config(order="fcfs"),
    "fair": Config(order="fair"),
    "easy": Config(order="fifo", backfill=Backfill()),
}
POLICIES = tuple(_PRESETS)

_Parent = TypeVar("_Parent", Config, Queue)


def with_policy(config: Config, policy: Policy) -> Config:
    """The policy decides the order within every queue, and whether there is backfill. All else stays."""
    preset = _PRESETS[policy]
    backfill = preset.backfill and (config.backfill or preset.backfill)
    return replace(_inheriting_order(config), order=preset.order, backfill=backfill)


def _inheriting_order(parent: _Parent) -> _Parent:
    return replace(
        parent,
        queues=[replace(_inheriting_order(queue), order=None) for queue in parent.queues] or (),
        template=parent.template and replace(parent.template, order=None),
    )
