"""Shape from texture: how a surface lies, and what it looks like square on."""
