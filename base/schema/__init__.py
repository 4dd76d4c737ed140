"""JSON schemas: walking one, following references, flattening unions, and fitting a model's arguments to one."""
