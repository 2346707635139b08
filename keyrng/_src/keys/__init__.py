"""Keys: making, deriving, storing and opening them."""
