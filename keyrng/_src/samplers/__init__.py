"""The public samplers. Each checks its arguments, then calls a compiled body that draws laws."""
