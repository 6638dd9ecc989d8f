from .locating.finder import Finder as Finder
from .naming.cache import ModelCache as ModelCache
