"""The approval engine. It knows no node and no model, so Handrail's graph and `adapters/` can both call it.

A call goes through these files in order:

    planning.py   gives it a record in the store, after validation.py has checked its arguments
    review.py     asks policy/rules.py whether it needs a person
    decisions.py  stores what the person answered, after answers.py has parsed that
    batch.py      reviews it once more, and claims it in the store if it is a write
    execution.py  runs its tool
    recording.py  stores how it ended
    messages.py   turns that into the `ToolMessage` for the model

Where each rule on approval lives. policy/rules.py applies those of the first group, in order.

    When a call asks
      Only `False` from `ask_if` waives, and a failure in it asks        policy/rules.py
      A write asks; a destructive, repeated or doubtful one always does  policy/risk.py
      After a rejection, no waiver holds for the rest of the turn        policy/rules.py
      What `allow`, a `Permission` and "always" cover                    policy/permissions.py, policy/patterns.py
      Under an approver rule, only `ask_if` waives                       policy/rules.py
      A write asks once its tool's cap is used up                        policy/caps.py
      A read asks if it could carry data out                             policy/outbound.py
      After untrusted text, a waiver serves only the user's targets      policy/waivers.py
      Which text is untrusted, and where a value came from               taint/sources.py, taint/provenance.py
    The question
      What the person is shown                                           policy/previews.py
      A rejected call that comes again is refused unasked                review.py
      Which answers a question takes, and how an edit is checked         decisions.py
      An edit that needs more than its yes gave asks again               review.py
      Which people may decide, and how many have to                      policy/approvers.py
      Who may decide on a server                                         callers.py
      The first decision wins, and an approval expires                   ../store/approvals.py
    Spending a yes
      It asks again if the preview or the tool has changed               review.py
      A write starts at most once, and writes run in order               batch.py, ../store/calls.py
      A cleared write of an independent tool need not wait               independent.py
      A cap is counted with the claim                                    ../store/spending.py
      A write that timed out or was killed becomes a question            batch.py
      Only reads and idempotent writes are retried                       execution.py
      A sub-agent's questions pause the call that it runs in             subagents.py
      A replay of an old checkpoint asks again                           replays.py
"""
