"""The gate in a graph that is not Handrail's: `middleware` for `create_agent`, and `node` for a hand-wired one.

The gate works at any place in a list of middleware. What stands before it wraps it, and what stands after it runs
between the gate and the tool:

- A tool retry repeats nothing before the gate. After it, it repeats reads and never a write.
- Arguments that are changed before the gate are shown and run. If they are changed after it, a sensitive call does
  not run.
- Tools that are added at run time before the gate ask. After it, the model is told that there is no such tool.
- A tool that is swapped in before the gate asks. After it, it does not run, and the model is told.
- A cache before the gate may make a later write of the reply wait for 3 seconds. After it, it gets a sensitive call
  only once that is approved.
- `HumanInTheLoopMiddleware` with `interrupt_mode="per_call"` has to stand before the gate.

Several nodes can run in one step, as after `Send`. Each raises its own interrupt, and answers every call of its
reply.
"""
