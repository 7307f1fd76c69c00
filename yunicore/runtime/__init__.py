"""The asynchronous shell around the engine: one writer task, group commit, subscriptions and `acquire`."""
