"""The graph: recording it, lowering its sizes and asserts, and generating its code."""
