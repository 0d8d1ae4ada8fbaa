# The recorder, with `lahar ui` beside it. Apply this in place of deploy/recorder.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../recorder, service.yaml]
patches:
- path: container.yaml
images:
- {name: lahar, newTag: 0.1.0}
