# For a Prometheus in the cluster, whose account may list pods everywhere.
rule_files: [alerts.yaml]
scrape_configs:
- job_name: lahar-ui
  scheme: https
  authorization: {credentials_file: /var/run/secrets/kubernetes.io/serviceaccount/token}
  # Add tls_config with a ca_file, unless the system trusts the certificate in lahar-ui-tls.
  static_configs:
  - targets: ["lahar-ui.lahar.svc:443"]
