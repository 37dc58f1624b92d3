"""The network: image -> encoder -> one U-Net pass -> decoder -> map."""
