from .locating.finder import Finder as Finder
from .naming.cache import ModelCache as ModelCache
from .shape.flattening import with_frontal_view as with_frontal_view
