"""Imported last by the process that workers are forked from."""

import gc

# Otherwise each worker's collections walk all of torch, and so copy its pages.
gc.freeze()
