"""Operations on rows of logits or weights. Their jnp forms here are the definitions."""
