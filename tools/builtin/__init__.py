"""The built-in tools, with one folder for each family. `handrail.tools` exports them."""
