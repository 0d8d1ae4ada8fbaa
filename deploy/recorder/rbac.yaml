apiVersion: v1
kind: ServiceAccount
metadata: {name: lahar-recorder, namespace: lahar}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: lahar-recorder}
rules:
- {apiGroups: [""], resources: [nodes, pods, events], verbs: [list, watch]}
- {apiGroups: [scheduling.volcano.sh], resources: [podgroups, queues], verbs: [list, watch]}
- {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
- {apiGroups: [batch.volcano.sh], resources: [jobs], verbs: [list, watch]}
- {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes, resourcequotas], verbs: [list, watch]}
- {apiGroups: [storage.k8s.io], resources: [storageclasses, csinodes, csidrivers, csistoragecapacities], verbs: [list, watch]}
- {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates], verbs: [list, watch]}
- {apiGroups: [topology.volcano.sh], resources: [hypernodes], verbs: [list, watch]}
# Its UID tells this cluster from another, so that a log is never resumed against the wrong one.
- {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: lahar-recorder}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: lahar-recorder}
subjects:
- {kind: ServiceAccount, name: lahar-recorder, namespace: lahar}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: lahar-recorder, namespace: volcano-system}
rules:
- {apiGroups: [""], resources: [configmaps], resourceNames: [volcano-scheduler-configmap], verbs: [list, watch]}
# Only the scheduler's log names an eviction's beneficiary.
- {apiGroups: [""], resources: [pods/log], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: lahar-recorder, namespace: volcano-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: lahar-recorder}
subjects:
- {kind: ServiceAccount, name: lahar-recorder, namespace: lahar}
