"""Laws turn a stream into values. Each is defined here in jnp, and has a twin in C++."""
