"""What torch's layers, losses and loaders do, and what declarations mean: written once, for both front ends."""
