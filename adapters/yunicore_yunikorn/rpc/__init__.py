"""The gRPC service `si.v1.Scheduler`. Importing a module here needs the extra `yunikorn`."""
