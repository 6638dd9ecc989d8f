"""The state that the jobs of one run share, with their queue of uncommitted writes.

A job never writes to the catalogue itself. It defers its writes, and `Work.commit` runs all that
are queued in one transaction. So an entry never appears without its image, nor an image without
its values, wherever a run is interrupted.
"""

from collections.abc import Callable
from typing import Concatenate, ParamSpec

from graindex.indexer.catalogue.database import Transaction
from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.catalogue.writing.images import ImageWriter
from graindex.indexer.pipeline.extraction import Recipe
from graindex.indexer.pipeline.spool import Spool

Arguments = ParamSpec("Arguments")


class Work:
    """A run's catalogue, recipe, spool and queued writes.

    Attributes:
        region: That by which the images are described, if any.
        early_recipe: The part of `recipe` that makes a new image searchable.
        described: The ids of the whole images that have been decoded and described.
    """

    def __init__(self, database: Catalogue, recipe: Recipe, spool: Spool) -> None:
        self.database, self.spool, self.region = database, spool, database.region()
        self.described: set[int] = set()
        self._writes: list[Callable[[Transaction], object]] = []
        self.use(recipe)

    def use(self, recipe: Recipe) -> None:
        """Go on with another recipe. No job may be under way, and no write queued."""
        self.recipe, self.early_recipe = recipe, recipe.early
        with self.database.writing() as transaction:
            digest = self.early_recipe.digest
            self.writer = ImageWriter(transaction, digest, recipe.whole, recipe.tiled)

    @property
    def queued(self) -> int:
        """The number of writes that wait for a commit."""
        return len(self._writes)

    def defer(
        self,
        write: Callable[Concatenate[Transaction, Arguments], object],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> None:
        """Queue the call `write(transaction, *args, **kwargs)` for the next commit."""
        self._writes.append(lambda transaction: write(transaction, *args, **kwargs))

    def commit(self) -> None:
        """Run the queued writes, in order, in one transaction."""
        writes, self._writes = self._writes, []
        if writes:
            with self.database.writing() as transaction:
                for write in writes:
                    write(transaction)
