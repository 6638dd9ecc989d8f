"""What lies where in one image or clip: regions, materials, defects, sizes, planes and motion."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
