# The bundled model. scripts/rebuild_checkpoints renders its data and runs this recipe.
model:
  backbone: {name: vit_small_patch14_dinov2.lvd142m, blocks: [9, 10]}  # of 0 to 11; these carry over to photographs best
  unet:
    in_channels: 64
    block_out_channels: [48, 96, 128]
    down_block_types: [DownBlock2D, DownBlock2D, DownBlock2D]
    up_block_types: [UpBlock2D, UpBlock2D, UpBlock2D]
    layers_per_block: 1
    norm_num_groups: 8
    attention_head_dim: 4
    cross_attention_dim: 16
    time_embedding_dim: 16
    use_linear_projection: true
  resolution: 448  # a little above the training size, which scores better
data:
  rooms: {kind: pairs, root: data/compact/rooms, weight: 62, size: [288, 384]}
  rooms_upright: {kind: pairs, root: data/compact/rooms-upright, weight: 4, size: [384, 288]}
  streets: {kind: pairs, root: data/compact/streets, weight: 5, size: [288, 384]}
  streets_wide: {kind: pairs, root: data/compact/streets-wide, weight: 9, size: [176, 608]}
  tabletops: {kind: pairs, root: data/compact/tabletops, weight: 12, size: [288, 384]}
  still_lifes: {kind: pairs, root: data/compact/still-lifes, weight: 8, size: [288, 384]}
flip: false  # a mirrored frame costs as much to encode as a new one
validation:
  held_out: {kind: pairs, root: data/compact/held-out}
teacher: {name: vit_small_patch14_dinov2.lvd142m}
stage1:
  steps: 1000
  learning_rate: 2e-3
  optimiser: muon
  weight_decay: 0.05
  warmup_steps: 50
  schedule: linear
  batch_size: 12
  micro_batch_size: 6
  losses: {latent: 1, alignment: 0.02}
stage2:
  steps: 1800
  learning_rate: 1e-3
  optimiser: muon
  weight_decay: 0.05
  warmup_steps: 50
  schedule: linear
  batch_size: 12
  micro_batch_size: 6
  fourier: true
  losses: {latent: 1, pixel: 1, gradient: 8, penalty: reverse_huber, delta: 0.1}
trainer: {cache: data/compact/cache, log_every: 50, checkpoint_every: 100, validate_every: 600}
