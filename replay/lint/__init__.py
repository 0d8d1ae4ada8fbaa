"""What is wrong with manifests and scheduler configs, found before they are applied."""
