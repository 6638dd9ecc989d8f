from itertools import chain
from pathlib import PurePath

import pytest

from graindex.indexer.catalogue.labels.explicit import set_labels
from graindex.indexer.catalogue.materials import propose_materials

# Each is one material, and its first file is the one to search by.
SETS = [
    "Wood049_2K_Color.jpg Wood049_2K_NormalGL.jpg Wood049_2K_Roughness.jpg Wood049_PREVIEW.jpg",
    "Wood049_4K-PNG_Color.png Wood049_1K-JPG_Color.jpg Wood049_1K-JPG_NormalDX.jpg Wood049.png",
    "red_brick_03_diff_4k.jpg red_brick_03_nor_gl_4k.exr red_brick_03_arm_4k.jpg",
    "metal_plate_diff_2k.png metal_plate_metal_2k.png metal_plate_rough_2k.png",
    "Hull_Base_Color.png Hull_Normal_OpenGL.png Hull_Mixed_AO.png Hull_Height.png",
    "Hull_BaseColor.tga Hull_OcclusionRoughnessMetallic.tga hull_normal.tga",
    "vlzraabfw_8K_Albedo.jpg vlzraabfw_8K_Cavity.jpg vlzraabfw_8K_Normal_LOD0.jpg",
    "Tiles01_COL_VAR1_3K_METALNESS.jpg Tiles01_NRM16_3K_METALNESS.tif Tiles01_Sphere.png",
    "T_Rock_D.png T_Rock_N.png T_Rock_R.png",
    "floor002.jpg floor002_nm.png floor002_sm.png",
    "T_Rock_BC.png T_Rock_N.png T_Rock_ORM.png",
    "T_Rock_D.png T_Rock_N.png T_Rock_A.png T_Rock_ORM.png",
    "brick.png brick_n.png brick_s.png",
    "brick.png brick_normal.png",
    "rusty_metal_albedo.png rusty_metal_metalness.png rusty_metal_specular.png rusty_metal.png",
    "painted_metal.png painted_metal_normal.png",
    "OldWoodAlbedo.png OldWoodNormal.png",
    "albedo.png normal.png ao.png",
    "Dents_Height.png Dents_Normal.png Dents_Roughness.png",
    "Dents_Normal.png Dents_Roughness.png Dents_Preview.png",
    "Wood049_2K_Color.jpg Wood049_1K_Color.jpg",
    "fabric_pattern_07_col_1_4k.png fabric_pattern_07_nor_gl_4k.png",
    "book_pattern_col1_2k.jpg book_pattern_rough_2k.jpg",
    "leather_red_02_coll1_2k.jpg leather_red_02_arm_2k.jpg",
    "denim_col_01_1k.jpg denim_nor_dx_1k.jpg",
    "dry-rocky-ground_albedo.png dry-rocky-ground_normal-ogl.png dry-rocky-ground_ao.png",
    "Hull_BaseColor.1001.png Hull_Normal.1001.png Hull_Roughness.1001.exr",
    "Hull_BaseColor_1001.png Hull_Normal_1001.png",
    "Hull_BaseColor_ACEScg.exr Hull_Normal_Raw.exr Hull_Height_Non-Color.exr",
    "Hull_BaseColor_ACES2065-1.exr Hull_Normal_lin_rec709.exr",
    "Cliff006_COL_VAR1_HIRES.jpg Cliff006_AO_3K.jpg Cliff006_OBJECTID_3K.png",
    "wood_color.2048.png wood_color.1024.png wood_normal.1024.png",
]
SEPARATE = [
    "sample_a.png sample_d.png sample_n.png",
    "sample_a.png sample_b.png sample_c.png",
    "sample_d.png sample_n.png sample_x.png",
    "s1_a.png s1_b.png s2_a.png s2_b.png s3_d.png s3_n.png",
    "tissue_normal.png tissue_tumour.png",
    "steel.png steel_rough.png steel_gloss.png",
    "carbon_3k.jpg carbon_12k.jpg",
    "normal_01.png normal_02.png rough_01.png",
    "oak.jpg oak.png 512.png _.png",
]


@pytest.mark.parametrize("names", [line.split() for line in SETS], ids=SETS)
def test_a_set_is_one_material(names):
    members = propose_materials(PurePath("/library/set"), reversed(names))
    assert members.keys() == set(names)
    assert len({member.key for member in members.values()}) == 1
    assert members[names[0]].priority < min(members[name].priority for name in names[1:])


@pytest.mark.parametrize("names", SEPARATE)
def test_samples_stay_separate(names):
    assert propose_materials(PurePath("/lab"), names.split()) == {}


def test_sets_in_one_folder_stay_apart():
    stems = ["Wood", "Wood_raw", "Wood_a", "Wood_b", "Wood_256", "Wood_512", "Wood_var1"]
    names = [f"{stem}{suffix}.png" for stem in stems for suffix in ("", "_Normal")]
    members = propose_materials(PurePath("/library"), names)
    assert len({member.key for member in members.values()}) == len(stems)
    assert members.keys() == set(names)


def test_each_udim_tile_is_a_material_whatever_its_colour_spaces():
    maps = ["BaseColor_ACES - ACEScg", "Emissive_Utility - sRGB - Texture", "Normal_Utility - Raw"]
    tiles = [[f"Hull_{name}.{tile}.png" for name in maps] for tile in (1001, 1002, 1024)]
    members = propose_materials(PurePath("/ship"), chain(*tiles))
    for names in tiles:
        assert [members[name].role for name in names] == ["colour", "emission", "normal"]
        assert len({members[name].key for name in names}) == 1
    assert len({member.key for member in members.values()}) == 3


def test_a_material_is_one_entry_and_only_that_is_described(shelf):
    maps = ["Wood049_1K/Wood049_1K_Color.png", "Wood049_1K/Wood049.png"]
    maps += [f"Wood049_2K/Wood049_2K_{role}.png" for role in ("NormalGL", "Roughness", "Color")]
    colour = shelf.add_maps(*maps)
    assert shelf.index().described == 1
    (entry,) = shelf.catalogue.entries()
    assert (entry.path, entry.material, entry.label) == (colour, "Wood049", None)
    assert [role for role, _ in entry.maps] == [
        "colour",
        "colour",
        "normal",
        "roughness",
        "preview",
    ]
    assert all(shelf.catalogue.entry_at(shelf.root / name) == entry for name in maps)
    assert shelf.catalogue.image_id_of(shelf.root / maps[2]) is None


def test_the_best_readable_map_stands_for_the_material_and_carries_its_label(shelf):
    normal = shelf.add_maps("Oak_Roughness.png", "Oak_Normal.png")
    shelf.index()
    set_labels(shelf.catalogue, [normal.with_name("Oak_Roughness.png")], "mine")
    assert shelf.labels() == {"Oak_Normal.png": "mine"}
    colour = shelf.add_maps("Oak_Height.png", "Oak_Color.png")
    shelf.index()
    assert shelf.labels() == {"Oak_Color.png": "mine"}
    colour.write_bytes(b"broken")
    assert [path for path, _ in shelf.index().skipped] == [colour]
    assert shelf.labels() == {"Oak_Height.png": "mine"}
    colour.with_name("Oak_Height.png").unlink()
    shelf.index()
    assert shelf.labels() == {"Oak_Normal.png": "mine"}
