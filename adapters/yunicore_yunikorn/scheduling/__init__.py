"""YuniKorn's decisions, as a pass on `yunicore.adapting`. Everything here runs on the writer.

`cluster`, `partition`, `queues`, `apps` and `asks` hold protocol state, and indexes of what waits. Every amount in
use is read from the books. The other modules are the rules.
"""
