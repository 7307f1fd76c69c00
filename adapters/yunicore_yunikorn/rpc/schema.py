"""The field numbers of the messages that go over gRPC, and protobuf classes made from them and the fields' types."""

from enum import IntEnum
from typing import Any, get_args, get_origin

import msgspec
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field

from yunicore_yunikorn import messages as si

PACKAGE = "si.v1"

NUMBERS: dict[type[msgspec.Struct], dict[str, int]] = {
    si.RegisterResourceManagerRequest: {
        "rm_id": 1,
        "version": 2,
        "policy_group": 3,
        "build_info": 4,
        "config": 5,
        "extra_config": 6,
    },
    si.RegisterResourceManagerResponse: {},
    si.NodeRequest: {"nodes": 1, "rm_id": 2},
    si.NodeInfo: {"node_id": 1, "action": 2, "attributes": 3, "schedulable_resource": 4},
    si.NodeResponse: {"rejected": 1, "accepted": 2},
    si.AcceptedNode: {"node_id": 1},
    si.RejectedNode: {"node_id": 1, "reason": 2},
    si.ApplicationRequest: {"new": 1, "remove": 2, "rm_id": 3},
    si.AddApplicationRequest: {
        "application_id": 1,
        "queue_name": 2,
        "partition_name": 3,
        "ugi": 4,
        "tags": 5,
        "execution_timeout_milli_seconds": 6,
        "placeholder_ask": 7,
        "gang_scheduling_style": 8,
    },
    si.UserGroupInformation: {"user": 1, "groups": 2},
    si.RemoveApplicationRequest: {"application_id": 1, "partition_name": 2},
    si.ApplicationResponse: {"rejected": 1, "accepted": 2, "updated": 3},
    si.AcceptedApplication: {"application_id": 1},
    si.RejectedApplication: {"application_id": 1, "reason": 2},
    si.UpdatedApplication: {"application_id": 1, "state": 2, "state_transition_timestamp": 3, "message": 4},
    si.AllocationRequest: {"releases": 2, "rm_id": 3, "allocations": 4},
    si.Allocation: {
        "allocation_key": 1,
        "allocation_tags": 2,
        "resource_per_alloc": 5,
        "priority": 6,
        "node_id": 8,
        "application_id": 9,
        "partition_name": 10,
        "task_group_name": 11,
        "placeholder": 12,
        "originator": 14,
        "preemption_policy": 15,
    },
    si.PreemptionPolicy: {"allow_preempt_self": 1, "allow_preempt_other": 2},
    si.AllocationReleasesRequest: {"allocations_to_release": 1},
    si.AllocationRelease: {
        "partition_name": 1,
        "application_id": 2,
        "termination_type": 4,
        "message": 5,
        "allocation_key": 6,
    },
    si.AllocationResponse: {"new": 1, "released": 2, "rejected_allocations": 5},
    si.RejectedAllocation: {"allocation_key": 1, "application_id": 2, "reason": 3},
}
RESOURCE_TYPES = (si.Resource, si.Resource | None)
_INT32_FIELDS = ("priority",)
_SCALARS = {str: Field.TYPE_STRING, bool: Field.TYPE_BOOL, int: Field.TYPE_INT64}


def protobuf_classes() -> dict[type, Any]:
    """In a pool of their own, so that they cannot clash with code that a host generated from the same protocol."""
    file = descriptor_pb2.FileDescriptorProto(name="si.proto", package=PACKAGE, syntax="proto3")
    _add_field(file.message_type.add(name="Quantity"), "value", 1, int)
    _add_map(file.message_type.add(name="Resource"), "resources", 1, "Quantity")
    for struct, numbers in NUMBERS.items():
        message = file.message_type.add(name=struct.__name__)
        for field in msgspec.structs.fields(struct):
            _add_field(message, field.name, numbers[field.name], field.type)
    classes = message_factory.GetMessages([file], descriptor_pool.DescriptorPool())
    return {struct: classes[f"{PACKAGE}.{struct.__name__}"] for struct in NUMBERS}


def _add_field(message: descriptor_pb2.DescriptorProto, name: str, number: int, kind: Any) -> None:
    """`kind` is a Python type, or the name of a message."""
    if kind == dict[str, str]:
        _add_map(message, name, number, str)
        return
    field = message.field.add(name=name, number=number, label=Field.LABEL_OPTIONAL)
    if get_origin(kind) is list:
        field.label, (kind,) = Field.LABEL_REPEATED, get_args(kind)
    kind = "Resource" if kind in RESOURCE_TYPES else kind.__name__ if kind in NUMBERS else kind
    if isinstance(kind, str):
        field.type, field.type_name = Field.TYPE_MESSAGE, f".{PACKAGE}.{kind}"
    elif name in _INT32_FIELDS or issubclass(kind, IntEnum):  # On the wire an enum is an int32.
        field.type = Field.TYPE_INT32
    else:
        field.type = _SCALARS[kind]


def _add_map(message: descriptor_pb2.DescriptorProto, name: str, number: int, value_kind: Any) -> None:
    entry = message.nested_type.add(name=name.title().replace("_", "") + "Entry")
    entry.options.map_entry = True
    _add_field(entry, "key", 1, str)
    _add_field(entry, "value", 2, value_kind)
    _add_field(message, name, number, f"{message.name}.{entry.name}")
    message.field[-1].label = Field.LABEL_REPEATED
