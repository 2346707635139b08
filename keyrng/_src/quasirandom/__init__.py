"""The parts of Sobol' points: direction numbers, the digital sequence and its scrambling."""
