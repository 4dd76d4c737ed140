"""`detect_objects`.

The result has `objects`, `counts`, and a `note` that a crowd is counted too low.

`objects` lists the 100 surest in the form of Ultralytics'
`Results.summary()`: `name`, `class`, `confidence`, and a `box` with `x1`, `y1`, `x2` and `y2` in pixels of the
upright photo. `class` is the detector's own number, so compare detectors by `name`.

Another detector is any model that `AutoModelForObjectDetection` loads. A folder needs `config.json`,
`preprocessor_config.json` and `model.safetensors`. No code or pickle of a model is run. An object counts from a
confidence of 0.9 for DETR, YOLOS and Table Transformer, and 0.5 for others. Only the default has been tested.
"""
