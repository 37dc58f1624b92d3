"""Two-stage training, and distillation of the light autoencoder."""
