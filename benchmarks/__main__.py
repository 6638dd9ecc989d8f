"""Runs Graindex and its peers, and writes the tables into docs/benchmarks/.

python -m benchmarks DATASETS [SECTION...] [--work FOLDER]
"""

import argparse
from importlib import import_module
from pathlib import Path

from benchmarks.harness import Bench, publish

SECTIONS = (
    "ranking.real",
    "ranking.accuracy",
    "ranking.synthetic",
    "grounds.quality",
    "items.quality",
    "concepts.text",
    "concepts.scores",
    "concepts.struck",
    "ablation.stages",
    "ranking.alone",
    "classification.quality",
    "classification.words",
    "experiments.scenes",
    "experiments.subspaces",
    "experiments.animals",
    "segmentation.quality",
    "regions.quality",
    "regions.parts",
    "by_region.quality",
    "footage.shots",
    "footage.foreground",
    "photographs.finding_in_fmd",
    "photographs.finding",
    "photographs.naming_rooms",
    "photographs.naming",
    "photographs.unknown",
    "defects.quality",
    "class_maps.quality",
    "flattening.quality",
    "flattening.search",
    "measuring.quality",
    "synthesis.quality",
    "synthesis_tiles.quality",
    "synthesis_structure.pyramid",
    "synthesis_structure.gram",
    "speed.descriptors",
    "speed.semantic",
    "speed.indexing",
    "speed_rooms.indexing",
    "scale.search",
    "scale.upkeep",
    "million.ranking",
    "neighbours.speed",
    "commands.on_collections",
    "commands.on_files",
    "app.speed",
    "app.pages",
    "serving.routes",
    "serving.speed",
    "segmentation.speed",
    "regions.speed",
    "photographs.speed",
    "defects.speed",
    "class_maps.memory",
    "flattening.speed",
    "synthesis.speed",
    "synthesis_structure.speed",
    "footage.speed",
)
"""Each is a function in this package that takes a `Bench` and gives Markdown.

The manual has a place for each but `ablation.stages`, whose large table is only printed.
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("datasets", type=Path, help="the folder of data sets")
    parser.add_argument("sections", nargs="*", help=f"by default all of {', '.join(SECTIONS)}")
    parser.add_argument("--work", type=Path, default=Path("build", "benchmarks"))
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"unknown sections: {', '.join(sorted(unknown))}")
    options.work.mkdir(parents=True, exist_ok=True)
    bench = Bench(options.datasets.resolve(), options.work.resolve())
    for section in options.sections or SECTIONS:
        module, function = section.split(".")
        text = getattr(import_module(f"benchmarks.{module}"), function)(bench)
        publish(section, text)
        print(section, text, sep="\n\n", end="\n\n", flush=True)


if __name__ == "__main__":
    main()
