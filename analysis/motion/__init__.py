"""What moves in a clip. `video.Video` is the way in.

It works on one *stretch* of a shot at a time, of which it keeps a few small *samples*.

1. `camera` registers the samples to one view, which succeeds if the camera is still.
2. For a still camera, `background` estimates the empty scene and `subtraction` masks the rest.
3. For a moving camera, `flow` finds what moves unlike the scene, and `objects` learns its look.
4. Either way, `masks` turns the evidence into a mask by a graph cut.
"""
