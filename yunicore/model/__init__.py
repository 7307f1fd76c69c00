"""Plain data: resources, config, requests, events, errors and the protocols of policies."""
