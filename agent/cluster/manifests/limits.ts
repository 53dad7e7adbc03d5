// Beyond these a file is refused before it costs much time or memory. docs/manifests.md states them.

export const MIB = 1 << 20;
export const MAX_FILE_BYTES = 32 * MIB;
/** The YAML parser holds a document's whole syntax tree, which is far larger than its text. */
export const MAX_YAML_DOCUMENT = 4 * MIB;
export const MAX_YAML_TOKENS = 1_000_000;
/** The deepest CustomResourceDefinitions need about a third of this. */
export const MAX_NESTING = 100;
export const MAX_ALIASES = 1000;
/** How many values the aliases of one document may stand for. */
export const MAX_ALIASED_VALUES = 100_000;
export const MAX_FILES = 5000;
export const MAX_FOLDER_DEPTH = 8;
