"""Images and texts as numbers: decoded, or embedded by a frozen pretrained model."""
