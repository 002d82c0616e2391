"""Images and text, as pixels or as a pretrained model's vectors."""
