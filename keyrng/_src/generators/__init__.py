"""The generators in jnp: block functions, and the layout of their streams."""

from keyrng._src.generators.generator import Generator
from keyrng._src.generators.philox import PHILOX
from keyrng._src.generators.threefry import THREEFRY

GENERATORS: dict[str, Generator] = {generator.name: generator for generator in (THREEFRY, PHILOX)}
