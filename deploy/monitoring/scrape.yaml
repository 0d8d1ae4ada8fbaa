# For a Prometheus in the cluster, whose account may list pods everywhere.
rule_files: [alerts.yaml]
scrape_configs:
- job_name: lahar-ui
  scheme: https
  authorization: {credentials_file: /var/run/secrets/kubernetes.io/serviceaccount/token}
  kubernetes_sd_configs:
  - role: endpoints
    namespaces: {names: [lahar]}
  relabel_configs:
  - {action: keep, source_labels: [__meta_kubernetes_service_name, __meta_kubernetes_endpoint_port_name], regex: lahar-ui;https}
  # Add ca_file, unless the system trusts the certificate in lahar-ui-tls.
  tls_config: {server_name: lahar-ui.lahar.svc}
