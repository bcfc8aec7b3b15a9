"""The file format, as docs/file-format.md describes it."""
