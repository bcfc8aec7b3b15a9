"""What a trace keeps besides its nodes: outside state, gradients, layouts and known elements."""
