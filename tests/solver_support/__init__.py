"""Cases, generators and oracles that the solver's tests, fuzzer and benchmark share."""
