"""Finds defects in an image, by comparing it with good samples and with its own texture.

| Module | Job |
|---|---|
| `surface`, `margins`, `lighting` | Read an image at full size, evenly lit, without margins |
| `views`, `bank` | Cues from good samples: a cell's distance to the nearest good cell |
| `own_texture` | Cues from the image alone: spots, and local histograms |
| `scoring` | Join the cues into one score, and set its threshold |
| `samples`, `learning`, `model`, `inspection` | Learn a model, apply it, and hold the result |
| `evaluation`, `report` | Score the method on a folder in MVTec's layout |
"""
