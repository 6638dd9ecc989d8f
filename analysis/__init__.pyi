from .locating.finder import Finder as Finder
from .naming.cache import ModelCache as ModelCache
from .naming.material_map import name_materials as name_materials
from .shape.frontal_view import with_frontal_view as with_frontal_view
