"""Sizes past which a job is refused before it starts."""

MAX_STATES = 10_000
"""States of one variable."""

MAX_JOINT_CELLS = 10_000_000
"""Cells in the answer to one query."""

MAX_BATCH_CELLS = 500_000_000
"""Rows × cells in the answer to a batch of queries."""

MAX_TABLE_CELLS = 50_000_000
"""Cells in the tables of a network that is read, learned, or expanded from trees."""
