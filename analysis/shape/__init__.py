"""Shape from texture: estimates a surface's orientation, and rectifies it to a frontal view.

`flattening` is the entry point. It gets a plane from `corners`, or from `estimation`, and has
`frontal_view` resample it, after `repeats` has checked the proportions.

`estimation` fits `hypotheses`, which are priors over `poses`, to the evidence: `segments` and
`streaks`, the `homogeneity` of `spectra`, and the `scene` that the `camera` saw.

`planes` and `needles` describe the result to the user, and `frontal_search` searches with it.
"""
