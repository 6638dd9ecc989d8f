"""DINOv2-small (Oquab et al., 2023): a self-supervised ViT-S/14 with layer scale."""

from graindex.indexer.networks.layers import Block, LayerNorm, Linear
from graindex.indexer.networks.vit import Preprocessing, TensorNames, VisionTransformer
from graindex.indexer.networks.weights import Tensors, Weights


def _read_block(tensors: Tensors, index: int) -> Block:
    """One block, with each layer scale folded into the linear layer before it."""
    block = f"encoder.layer.{index}"
    attention_scale, mlp_scale = (tensors[f"{block}.layer_scale{n}.lambda1"] for n in (1, 2))
    return Block(
        attention_norm=LayerNorm.read(tensors, f"{block}.norm1"),
        query=Linear.read(tensors, f"{block}.attention.attention.query"),
        key=Linear.read(tensors, f"{block}.attention.attention.key"),
        value=Linear.read(tensors, f"{block}.attention.attention.value"),
        projection=Linear.read(tensors, f"{block}.attention.output.dense").scaled(attention_scale),
        mlp_norm=LayerNorm.read(tensors, f"{block}.norm2"),
        expansion=Linear.read(tensors, f"{block}.mlp.fc1"),
        contraction=Linear.read(tensors, f"{block}.mlp.fc2").scaled(mlp_scale),
        heads=6,
    )


DINOV2_SMALL = VisionTransformer(
    name="dinov2-small",
    weights=Weights(
        "facebook/dinov2-small",
        revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
        sha256="ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
        size=88_249_960,
    ),
    preprocessing=Preprocessing(14, mean=(0.485, 0.456, 0.406), deviation=(0.229, 0.224, 0.225)),
    width=384,
    depths=(4, 7, 12),
    names=TensorNames(
        patch_embedding="embeddings.patch_embeddings.projection",
        positions="embeddings.position_embeddings",
        final_norm="layernorm",
        class_token="embeddings.cls_token",
    ),
    read_block=_read_block,
)
