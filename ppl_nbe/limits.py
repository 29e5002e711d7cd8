"""Sizes past which a job is refused before it starts."""

MAX_STATES = 10_000
"""States of one variable."""

MAX_JOINT_CELLS = 10_000_000
"""Cells in the answer to one query."""

MAX_JOINT_VARIABLES = 63
"""Variables asked for in one query. Each is an axis of the answer's array."""

MAX_BATCH_CELLS = 500_000_000
"""Rows × cells in the answer to a batch of queries, or in a sample."""

MAX_TABLE_CELLS = 50_000_000
"""Cells in the tables of a network that is read, learned, or expanded from trees."""

MAX_EXACT_BYTES = 2**29
"""Memory for one exact query on a network, unless `Exact(max_bytes=)` says otherwise."""

MAX_EXPANDED_TREE_CELLS = 20_000_000
"""Cells that the trees of one exact query may take as tables."""

MAX_BP_RUNS = 10_000
"""Runs of belief propagation for one joint."""

MAX_PARENTS = 30
"""Parents of a variable whose conditional is a table. A tree may have any number."""

MAX_NETWORK_BYTES = 256 * 2**20
"""The size of a network's text file, once decompressed."""

MAX_PARAMETERS = 200_000_000
"""Components × states in one mixture."""

MAX_LINKED_TABLE = 16_384
"""States × configurations of parents, for one variable in a mixture with links."""

MAX_LINKED_COLUMNS = 4_096
"""Columns among which `TreeMixture` looks for links. Past it, it learns a plain mixture."""

MAX_LINKED_WORK = 50_000_000_000
"""For a joint in a mixture with links: its cells × the largest table of each component, summed."""

MAX_HILL_CLIMB_VARIABLES = 500
"""Columns for `HillClimbNetwork`, which counts the rows for every pair of them."""

MAX_DRAWN_ITEMS = 2_000
"""Nodes and edges in the drawing of a network."""

MAX_BLOCK_CELLS = 2**24
"""Cells that `Gibbs` may sum over to block tied variables, unless `block_cells` says otherwise."""

MAX_CHAINS = 1_000
"""Chains of one sampler."""

MAX_DRAW_BYTES = 2**28
"""Memory for the recorded draws of one query."""

MAX_NUTS_PARAMETERS = 5_000
"""Free parameters of a mixture whose posterior is sampled."""
