"""A resource manager's requests, and its end of a gRPC connection."""

from contextlib import asynccontextmanager

import grpc

from yunicore_yunikorn import messages as si
from yunicore_yunikorn.rpc.codec import decode, encode

CONFIG = """\
partitions:
  - name: default
    queues:
      - name: root
        submitacl: "*"
        queues:
          - {name: lab, resources: {max: {vcore: 3}}}
"""
REGISTER = si.RegisterResourceManagerRequest(rm_id="rm", policy_group="queues", config=CONFIG)
RESPONSES = {
    "UpdateNode": si.NodeResponse,
    "UpdateApplication": si.ApplicationResponse,
    "UpdateAllocation": si.AllocationResponse,
}


def add_node(node="n1", vcore=4000, rm_id="rm"):
    return si.NodeRequest([si.NodeInfo(node, si.NodeAction.CREATE, {}, {"vcore": vcore})], rm_id)


def add_app(app="app", queue="root.lab", user="ann"):
    ugi = si.UserGroupInformation(user, ["dev"])
    return si.ApplicationRequest([si.AddApplicationRequest(app, queue, "default", ugi)], rm_id="rm")


def ask(*keys, app="app", vcore=1000):
    return si.AllocationRequest([si.Allocation(key, app, {"vcore": vcore}) for key in keys], rm_id="rm")


class Connection:
    def __init__(self, channel):
        self._channel = channel

    async def register(self, request=REGISTER):
        await self._channel.unary_unary("/si.v1.Scheduler/RegisterResourceManager")(as_bytes(request))

    def open(self, method):
        return self._channel.stream_stream(
            f"/si.v1.Scheduler/{method}", as_bytes, lambda content: decode(content, RESPONSES[method])
        )()

    async def exchange(self, method, *requests):
        """Sends the requests on a stream of their own, closes it, and returns all that comes back."""
        call = self._channel.stream_stream(f"/si.v1.Scheduler/{method}")(iter(map(as_bytes, requests)))
        return [decode(content, RESPONSES[method]) async for content in call]

    async def set_up(self):
        await self.register()
        await self.exchange("UpdateNode", add_node())
        await self.exchange("UpdateApplication", add_app())


def as_bytes(request):
    return request if isinstance(request, bytes) else encode(request)


def new_keys(responses):
    return [allocation.allocation_key for response in responses for allocation in response.new]


@asynccontextmanager
async def connect(address):
    async with grpc.aio.insecure_channel(address, options=[("grpc.enable_http_proxy", 0)]) as channel:
        yield Connection(channel)
