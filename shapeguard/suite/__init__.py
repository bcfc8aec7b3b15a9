"""`pytest --shapeguard`: records the calls that tests make into a package, and verifies them."""
