"""Proving a function for every size in a range, or finding the smallest that breaks it."""

from shapeguard.verifier.asserting import assert_valid
from shapeguard.verifier.result import Region, Verification
from shapeguard.verifier.verifying import verify

__all__ = ["Region", "Verification", "assert_valid", "verify"]
