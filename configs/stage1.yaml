# Stage 1 alone: latent MSE and feature alignment.
extends: paper
stage2: {steps: 0}
