"""queues.yaml as it is written. A field's key is its name without underscores; None is a key that is absent."""

from dataclasses import dataclass, field

Place = tuple[str | int, ...]


@dataclass(kw_only=True)
class Section:
    lines: dict[Place, int] = field(default_factory=dict, compare=False)

    def line(self, *place: str | int) -> int:
        """The line of a field, or of an item in one, or else of the nearest thing around it."""
        while place and place not in self.lines:
            place = place[:-1]
        return self.lines.get(place, 1)


@dataclass(kw_only=True)
class Resources(Section):
    guaranteed: dict[str, str] | None = None
    max: dict[str, str] | None = None


@dataclass(kw_only=True)
class Template(Section):
    max_applications: int = 0
    properties: dict[str, str] | None = None
    resources: Resources = field(default_factory=Resources)


@dataclass(kw_only=True)
class Limit(Section):
    limit: str = ""
    users: list[str] | None = None
    groups: list[str] | None = None
    max_resources: dict[str, str] | None = None
    max_applications: int = 0


@dataclass(kw_only=True)
class Queue(Section):
    name: str = ""
    parent: bool = False
    resources: Resources = field(default_factory=Resources)
    max_applications: int = 0
    properties: dict[str, str] | None = None
    admin_acl: str = ""
    submit_acl: str = ""
    child_template: Template = field(default_factory=Template)
    queues: "list[Queue] | None" = None
    limits: list[Limit] | None = None


@dataclass(kw_only=True)
class Filter(Section):
    type: str = ""
    users: list[str] | None = None
    groups: list[str] | None = None


@dataclass(kw_only=True)
class Rule(Section):
    name: str = ""
    create: bool = False
    filter: Filter = field(default_factory=Filter)
    parent: "Rule | None" = None
    value: str = ""


@dataclass(kw_only=True)
class Preemption(Section):
    enabled: bool | None = None
    quota_preemption_enabled: bool | None = None


@dataclass(kw_only=True)
class NodeSortPolicy(Section):
    type: str = ""
    resource_weights: dict[str, float] | None = None


@dataclass(kw_only=True)
class Resolver(Section):
    type: str = ""


@dataclass(kw_only=True)
class Partition(Section):
    name: str = ""
    queues: list[Queue] | None = None
    placement_rules: list[Rule] | None = None
    limits: list[Limit] | None = None
    preemption: Preemption = field(default_factory=Preemption)
    node_sort_policy: NodeSortPolicy = field(default_factory=NodeSortPolicy)
    user_group_resolver: Resolver = field(default_factory=Resolver)


@dataclass(kw_only=True)
class Document(Section):
    partitions: list[Partition] | None = None
    checksum: str = ""
