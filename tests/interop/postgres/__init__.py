"""The journal on a real PostgreSQL, which these tests start on loopback."""
