"""Tests against real programs of other projects. `make interop` runs them; `make test` does not."""
