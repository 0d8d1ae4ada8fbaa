apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../namespace, rbac.yaml, scheduler.yaml]
images:
- {name: lahar, newTag: 0.1.0}
configMapGenerator:
- name: lahar-scheduler
  namespace: lahar
  files: [volcano-scheduler.conf]
  # The name stays the same, so that a change is reloaded and restarts nothing.
  options: {disableNameSuffixHash: true}
