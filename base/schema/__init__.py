"""JSON schemas: following references, flattening unions, and fitting a model's arguments to one."""
