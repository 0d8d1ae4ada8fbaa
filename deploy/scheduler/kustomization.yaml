apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [rbac.yaml, scheduler.yaml]
images:
- {name: lahar, newTag: 0.1.0}
