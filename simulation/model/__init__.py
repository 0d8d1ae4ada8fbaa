"""The cluster around the scheduler: the API server, the controllers and the kubelets."""
