"""Between scan and intake: have workers confirm the materials that file names propose."""

from functools import partial

from graindex.core.errors import GraindexError
from graindex.indexer.catalogue.writing.backlog import Backlog
from graindex.indexer.catalogue.writing.materials import Group, due_groups, record_verdict
from graindex.indexer.pipeline.confirmation import Verdict, confirm
from graindex.indexer.pipeline.extraction import UnreadableError
from graindex.indexer.pipeline.work import Work
from graindex.indexer.pipeline.workers import Call, Job


def group_jobs(work: Work) -> Backlog[Job]:
    """A job for each proposed group whose files have changed since it was last checked."""
    return due_groups(work.database).map(partial(_check_group, work))


def _check_group(work: Work, group: Group) -> Job:
    try:
        verdict = yield Call(partial(confirm, group.members), min(group.members))
    except GraindexError as error:
        # As ordinary images the files are read one by one, so the one at fault is reported alone.
        verdict = Verdict([], is_final=not isinstance(error, UnreadableError))
    work.defer(record_verdict, group, verdict.maps, is_final=verdict.is_final)
