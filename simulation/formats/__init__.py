"""Workloads as files: manifests with `lahar/` annotations, read and written, and CSV traces."""
