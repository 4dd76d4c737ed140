"""The gate in a graph that is not Handrail's: `middleware` for `create_agent`, and `node` for a hand-wired one."""
