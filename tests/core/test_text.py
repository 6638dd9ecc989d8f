import pytest

from graindex.core.errors import CollectionError
from graindex.core.text import read_csv


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_csv_is_read_in_each_encoding_of_unicode(tmp_path, encoding):
    (path := tmp_path / "a.csv").write_bytes("name,größe\r\n\r\n木,3\r\n".encode(encoding))
    assert list(read_csv(path, delimiter=",")) == [(1, ["name", "größe"]), (3, ["木", "3"])]


def test_damaged_utf_16_is_one_line(tmp_path):
    (path := tmp_path / "a.csv").write_bytes("name,size".encode("utf-16")[:-1])
    with pytest.raises(CollectionError, match="is not text"):
        list(read_csv(path, delimiter=","))
