"""The approval engine. It knows no node and no model, so Handrail's graph and `adapters/` can both call it.

A call goes through these files in order:

    planning    gives it a record, after `validation` has checked its arguments
    review      asks `policy/` whether it needs a person, which asks `taint/` where its values came from
    decisions   stores what the person answered, after `answers` has parsed that
    batch       reviews it once more, claims it in the store, and records how it ended
    execution   runs its tool
    messages    tells the model
"""
