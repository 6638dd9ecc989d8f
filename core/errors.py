"""The errors that a user can cause and fix. Each message is one line that names the cause."""


class GraindexError(Exception):
    """Base of every error that is the input's fault rather than Graindex's."""


class ImageError(GraindexError):
    """An image is missing, unreadable or past a limit, or a box or mask does not fit it."""


class DescriptorError(GraindexError):
    """A descriptor or metric is unknown, unavailable, or does not match its declaration."""


class CollectionError(GraindexError):
    """A collection cannot be opened or written, or lacks what the request needs."""


class ModelError(GraindexError):
    """A model file cannot be read or written, or cannot be used on this machine."""


class QueryError(GraindexError):
    """The options of a request are out of range or contradict each other."""


class UnknownItemError(QueryError):
    """No item has the name that a request gives."""
