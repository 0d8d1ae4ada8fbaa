"""The stated limits on input. Each is far above what a cluster produces, and bounds the memory that a file can take."""

MIB = 1 << 20

LINE_LENGTH = 64 * MIB
"""Characters in a line, a JSON string or a joined record. JSON is streamed, so a List on one line may be any length."""

YAML_LENGTH = 512 * MIB
NESTING = 200
ALIAS_EXPANSION = 1_000_000
"""Values that the aliases of one YAML document may stand for."""

LAYERS = 8
"""Containers within containers, and wrappers within wrappers."""

COMPRESSION_RATIO = 500
FREE_EXPANSION = 64 * MIB
"""Up to this size, any ratio is accepted."""


class LimitError(Exception):
    """Input is past a limit. Unlike a fault of syntax this is never passed over, even within a paste."""


LINE_TOO_LONG = f"a line or value is longer than the limit of {LINE_LENGTH // MIB} MiB"
YAML_TOO_LONG = f"a YAML document is longer than the limit of {YAML_LENGTH // MIB} MiB: use -o json, which has none"
TOO_DEEP = f"values are nested deeper than the limit of {NESTING} levels"
TOO_MANY_ALIASES = f"YAML aliases expand past the limit of {ALIAS_EXPANSION:,} values"
TOO_MANY_LAYERS = f"it is packed or wrapped in more than the limit of {LAYERS} layers"
TOO_COMPRESSED = f"it expands past the limit of {COMPRESSION_RATIO} times its size: if you trust it, unpack it first"
