"""The `/ws/v1` REST API. Importing a module here needs the extra `yunikorn`."""
