"""Search, classify and browse textures by example.

Names load on first use, so that `graindex --help` imports no numerical library.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from graindex.browser import Selection as Selection
    from graindex.browser import SimilarityMap as SimilarityMap
    from graindex.collection import Collection as Collection
    from graindex.collection import Info as Info
    from graindex.demo import demo_collection as demo_collection
    from graindex.demo import demo_folder as demo_folder
    from graindex.finder import Find as Find
    from graindex.flattening import Flattened as Flattened
    from graindex.flattening import flatten as flatten
    from graindex.indexer.catalogue import Entry as Entry
    from graindex.indexer.catalogue import Filter as Filter
    from graindex.indexer.descriptors.declaration import Descriptor as Descriptor
    from graindex.indexer.descriptors.forms import Histograms as Histograms
    from graindex.indexer.descriptors.forms import Metric as Metric
    from graindex.indexer.descriptors.forms import Signature as Signature
    from graindex.indexer.descriptors.forms import Signatures as Signatures
    from graindex.indexer.descriptors.forms import Vector as Vector
    from graindex.indexer.descriptors.qualities import Qualities as Qualities
    from graindex.indexer.errors import GraindexError as GraindexError
    from graindex.indexer.errors import ImageError as ImageError
    from graindex.indexer.listing import image_files as image_files
    from graindex.indexer.loader import load as load
    from graindex.indexer.picture import Box as Box
    from graindex.indexer.picture import Picture as Picture
    from graindex.indexer.pipeline import IndexReport as IndexReport
    from graindex.indexer.pipeline import Progress as Progress
    from graindex.indexer.saving import check_destination as check_destination
    from graindex.indexer.saving import encode_image as encode_image
    from graindex.indexer.saving import save_image as save_image
    from graindex.indexer.spreadsheet import csv_bytes as csv_bytes
    from graindex.indexer.text import printable as printable
    from graindex.isolated import evaluate_folder as evaluate_folder
    from graindex.isolated import prepare_folder as prepare_folder
    from graindex.making import DescriptorView as DescriptorView
    from graindex.making import descriptor_view as descriptor_view
    from graindex.making import fill as fill
    from graindex.making import synthesize as synthesize
    from graindex.making import transfer as transfer
    from graindex.matches import Match as Match
    from graindex.naming import MaterialMap as MaterialMap
    from graindex.naming import MaterialModel as MaterialModel
    from graindex.naming import learn_materials as learn_materials
    from graindex.predictions import Prediction as Prediction
    from graindex.predictions import Suggestion as Suggestion
    from graindex.results import contact_sheet as contact_sheet
    from graindex.results import match_records as match_records
    from graindex.results import matches_csv as matches_csv
    from graindex.search.classification.classifiers import CLASSIFIERS as CLASSIFIERS
    from graindex.search.described import Described as Described
    from graindex.search.evaluation.classification import Classification as Classification
    from graindex.search.evaluation.results import Evaluation as Evaluation
    from graindex.search.evaluation.retrieval import Retrieval as Retrieval
    from graindex.search.evaluation.sample import Step as Step
    from graindex.search.explanation import Evidence as Evidence
    from graindex.search.explanation import Explanation as Explanation
    from graindex.search.explanation import Flow as Flow
    from graindex.search.query import DEFAULT_COLOUR as DEFAULT_COLOUR
    from graindex.search.tuning import TuneReport as TuneReport
    from graindex.segmentation.features import MAX_REGIONS as MAX_REGIONS
    from graindex.segments import SEGMENTATION_METHODS as SEGMENTATION_METHODS
    from graindex.segments import Region as Region
    from graindex.segments import Segmentation as Segmentation
    from graindex.segments import region_colour as region_colour
    from graindex.segments import segment as segment
    from graindex.textures import Texture as Texture
    from graindex.transformer import TextureTransformer as TextureTransformer

_HOMES = {
    "Box": "indexer.picture",
    "CLASSIFIERS": "search.classification.classifiers",
    "Classification": "search.evaluation.classification",
    "Collection": "collection",
    "DEFAULT_COLOUR": "search.query",
    "Described": "search.described",
    "Descriptor": "indexer.descriptors.declaration",
    "DescriptorView": "making",
    "Entry": "indexer.catalogue",
    "Evaluation": "search.evaluation.results",
    "Evidence": "search.explanation",
    "Explanation": "search.explanation",
    "Filter": "indexer.catalogue",
    "Find": "finder",
    "Flattened": "flattening",
    "Flow": "search.explanation",
    "GraindexError": "indexer.errors",
    "Histograms": "indexer.descriptors.forms",
    "ImageError": "indexer.errors",
    "IndexReport": "indexer.pipeline",
    "Info": "collection",
    "MAX_REGIONS": "segmentation.features",
    "Match": "matches",
    "MaterialMap": "naming",
    "MaterialModel": "naming",
    "Metric": "indexer.descriptors.forms",
    "Picture": "indexer.picture",
    "Prediction": "predictions",
    "Progress": "indexer.pipeline",
    "Qualities": "indexer.descriptors.qualities",
    "Region": "segments",
    "Retrieval": "search.evaluation.retrieval",
    "SEGMENTATION_METHODS": "segments",
    "Segmentation": "segments",
    "Selection": "browser",
    "Signature": "indexer.descriptors.forms",
    "Signatures": "indexer.descriptors.forms",
    "SimilarityMap": "browser",
    "Step": "search.evaluation.sample",
    "Suggestion": "predictions",
    "Texture": "textures",
    "TextureTransformer": "transformer",
    "TuneReport": "search.tuning",
    "Vector": "indexer.descriptors.forms",
    "check_destination": "indexer.saving",
    "contact_sheet": "results",
    "csv_bytes": "indexer.spreadsheet",
    "demo_collection": "demo",
    "demo_folder": "demo",
    "descriptor_view": "making",
    "encode_image": "indexer.saving",
    "evaluate_folder": "isolated",
    "fill": "making",
    "flatten": "flattening",
    "image_files": "indexer.listing",
    "learn_materials": "naming",
    "load": "indexer.loader",
    "match_records": "results",
    "matches_csv": "results",
    "prepare_folder": "isolated",
    "printable": "indexer.text",
    "region_colour": "segments",
    "save_image": "indexer.saving",
    "segment": "segments",
    "synthesize": "making",
    "transfer": "making",
}

if not TYPE_CHECKING:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'graindex' has no attribute {name!r}")
        return getattr(import_module(f"graindex.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
