"""The `shapeguard` command: finds a project's annotated functions, and verifies each."""
