"""Shape from texture: estimates a surface's orientation, and rectifies it to a frontal view."""
