"""Makes names and labels safe to show."""

import re

# Control characters, line separators, overrides of the writing direction, and undecodable bytes.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """Text on one line, with an escape for whatever a terminal would obey or could not encode."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))
