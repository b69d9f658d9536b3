"""Tables, images and sounds, from their files through normalization and back."""
