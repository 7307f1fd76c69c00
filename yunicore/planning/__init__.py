"""Who is next, on which node, and whom to revoke. Works on scratch copies of the totals, and only proposes events."""
