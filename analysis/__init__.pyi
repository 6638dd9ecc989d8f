from .indexed_region import choose_region as choose_region
from .indexed_region import region_outline as region_outline
from .indexing import index_collection as index_collection
from .locating.finder import Finder as Finder
from .naming.cache import ModelCache as ModelCache
from .shape.frontal_search import with_frontal_view as with_frontal_view
