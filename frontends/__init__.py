"""The ways into the graph. What they share builds layers from lazily moved tensors."""
