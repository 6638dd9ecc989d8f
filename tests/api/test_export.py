import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.utils import estimator_checks

from graindex import Filter, GraindexError, TextureTransformer
from graindex.indexer.catalogue.stored_values import whole_crop_ids
from graindex.search.index import export


def test_both_formats_hold_the_descriptors(library, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "_BATCH", 20)
    entries = library.entries()
    assert library.export(tmp_path / "all.npz") == library.export(tmp_path / "all.parquet") == 48
    arrays, table = dict(np.load(tmp_path / "all.npz")), pd.read_parquet(tmp_path / "all.parquet")
    columns = ["path", "page", "label", "concepts", *library.info().descriptors]
    assert list(arrays) == list(table) == columns
    assert arrays["path"].tolist() == [str(entry.path) for entry in entries]
    assert arrays["label"].tolist() == [entry.label for entry in entries]
    histograms = [library.describe(entry)["texton"] for entry in entries]
    np.testing.assert_allclose(arrays["texton"] ** 2, histograms, rtol=1e-5)
    for name, array in arrays.items():
        np.testing.assert_array_equal(list(table[name]), array)


def test_csv_holds_the_same_numbers_and_keeps_names_as_text(own_library, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "_CSV_BATCH", 20)
    own_library.set_label([own_library.entries()[0].path], "=1+1, é")
    for name in ("all.npz", "all.csv"):
        assert own_library.export(tmp_path / name) == 48
    arrays, table = dict(np.load(tmp_path / "all.npz")), pd.read_csv(tmp_path / "all.csv")
    assert list(table)[:4] == ["path", "page", "label", "concepts"]
    assert table["path"].tolist() == arrays["path"].tolist()
    assert table["label"].tolist() == ["'=1+1, é", *arrays["label"][1:]]
    for name in own_library.info().descriptors:
        numbers = table.filter(regex=rf"^{name}_\d+$").to_numpy(np.float32)
        np.testing.assert_array_equal(numbers, arrays[name])


def test_a_selection_and_a_missing_value(library, tmp_path, monkeypatch):
    def without_first(catalogue, image_ids):
        return np.append(0, whole_crop_ids(catalogue, image_ids[1:]))

    monkeypatch.setattr(export, "whole_crop_ids", without_first)
    library.export(tmp_path / "some.npz", by="colour", where=Filter(labels=["knit"]))
    arrays = dict(np.load(tmp_path / "some.npz"))
    assert list(arrays) == ["path", "page", "label", "colour"]
    assert np.isnan(arrays["colour"]).all(axis=1).tolist() == [True] + [False] * 7
    library.export(tmp_path / "some.csv", by="colour", where=Filter(labels=["knit"]))
    first = (tmp_path / "some.csv").read_text("utf-8").splitlines()[1]
    assert first.endswith(",knit" + "," * arrays["colour"].shape[1])
    library.export(tmp_path / "some.parquet", by="semantic", where=Filter(labels=["knit"]))
    table = pd.read_parquet(tmp_path / "some.parquet")
    assert table["concepts"][0] == ""
    assert np.isnan(list(table["semantic"])).all(axis=1).tolist() == [True] + [False] * 7


def test_an_empty_selection_keeps_its_columns(library, tmp_path):
    for suffix in ("npz", "csv", "parquet"):
        assert library.export(tmp_path / f"none.{suffix}", where=Filter(labels=["no such"])) == 0
    assert dict(np.load(tmp_path / "none.npz"))["texton"].shape == (0, 512)
    assert {"concepts", "texton_511"} < set(pd.read_csv(tmp_path / "none.csv"))
    assert {"concepts", "texton"} < set(pd.read_parquet(tmp_path / "none.parquet"))


def test_items_and_fields_are_columns_with_their_types(own_library, tmp_path):
    first, second = (entry.path for entry in own_library.entries(limit=2))
    (tmp_path / "sheet.csv").write_text(
        f"image,sku,price,colour,stock\n{first},A,9.5,red,3\n{second},B,12,,soon\n", "utf-8"
    )
    own_library.import_fields(tmp_path / "sheet.csv", item="sku")
    for name in ("all.npz", "all.parquet", "all.csv"):
        own_library.export(tmp_path / name, by="colour")
    arrays = dict(np.load(tmp_path / "all.npz"))
    assert arrays["colour"].ndim == 2
    for table in (
        pd.DataFrame({name: one for name, one in arrays.items() if one.ndim == 1}),
        pd.read_parquet(tmp_path / "all.parquet"),
        pd.read_csv(tmp_path / "all.csv", dtype={"stock": str}),
    ):
        np.testing.assert_array_equal(table["price"][:3], [9.5, 12, np.nan])
        texts = table[["item", "field_colour", "stock"]][:3].fillna("").to_numpy().tolist()
        assert texts == [["A", "red", "3"], ["B", "", "soon"], ["", "", ""]]


def test_a_failed_export_leaves_nothing_behind(library, tmp_path):
    (tmp_path / "folder.npz").mkdir()
    for name in ("vectors.txt", "missing/vectors.npz", "folder.npz"):
        with pytest.raises(GraindexError, match=name[-10:]):
            library.export(tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == ["folder.npz"]


def test_the_transformer_gives_what_export_writes_from_any_input(library, tmp_path):
    library.export(tmp_path / "all.npz")
    arrays = dict(np.load(tmp_path / "all.npz"))
    paths, expected = arrays["path"][:2], np.hstack([arrays["texton"], arrays["colour"]])[:2]
    transformer = TextureTransformer("texton,colour", balance=False).fit(paths)
    opened = [Image.open(path) for path in paths]
    for images in (list(paths), opened, np.array(opened), pd.DataFrame({"file": paths})):
        np.testing.assert_allclose(transformer.transform(images), expected, rtol=1e-5)
    table = transformer.set_output(transform="pandas").transform(list(paths))
    np.testing.assert_allclose(table["colour_0"], arrays["colour"][:2, 0], rtol=1e-5)


def test_the_transformer_balances_descriptors_in_a_pipeline(textures):
    train, test = (sorted(textures.glob(f"*/[{seeds}].png")) for seeds in ("012", "34"))
    transformer = TextureTransformer(["texton", "colour"])
    pipeline = make_pipeline(transformer, LinearSVC()).fit(train, [p.parent.name for p in train])
    assert pipeline.score(test, [path.parent.name for path in test]) > 0.8
    assert transformer.transform(train).var(axis=0).sum() == pytest.approx(2, rel=1e-4)


def test_the_transformer_refuses_misuse(textures):
    path = textures / "knit" / "0.png"
    with pytest.raises(NotFittedError):
        TextureTransformer().transform([path])
    for images in (path, str(path), []):
        with pytest.raises(GraindexError, match="image"):
            TextureTransformer("colour").fit(images)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_estimator_cloneable,
        estimator_checks.check_estimator_repr,
        estimator_checks.check_estimator_tags_renamed,
        estimator_checks.check_valid_tag_types,
        estimator_checks.check_mixin_order,
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_do_not_raise_errors_in_init_or_set_params,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_set_params,
        estimator_checks.check_transformers_unfitted,
    ],
)
def test_the_estimator_checks_that_need_no_table_of_numbers(check):
    check("TextureTransformer", TextureTransformer())
