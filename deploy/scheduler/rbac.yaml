apiVersion: v1
kind: ServiceAccount
metadata: {name: lahar-scheduler, namespace: lahar}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: lahar-scheduler}
rules:
- {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch, delete]}
- {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [get, patch]}
- {apiGroups: [""], resources: [nodes], verbs: [get]}
# It lifts the queue allocation gate.
- {apiGroups: [""], resources: [pods], verbs: [patch]}
- {apiGroups: [""], resources: [pods/binding, events], verbs: [create]}
- {apiGroups: [""], resources: [pods/status], verbs: [patch]}
# Volcano's PodGroup has no status subresource, so its status is stored by updating the object.
- {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [get, list, watch, update]}
# It creates the queues root and default when they are missing, as Volcano's scheduler does.
- {apiGroups: [scheduling.volcano.sh], resources: [queues], verbs: [get, list, watch, create]}
- {apiGroups: [scheduling.volcano.sh], resources: [podgroups/status, queues/status], verbs: [update]}
- {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
- {apiGroups: [batch.volcano.sh], resources: [jobs], verbs: [list, watch]}
- {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes, resourcequotas], verbs: [list, watch]}
- {apiGroups: [storage.k8s.io], resources: [storageclasses, csinodes, csidrivers, csistoragecapacities], verbs: [list, watch]}
- {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates], verbs: [list, watch]}
# Before it binds a pod, it allocates the pod's ResourceClaims.
- {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceclaims], verbs: [get]}
- {apiGroups: [resource.k8s.io], resources: [resourceclaims, resourceclaims/status, resourceclaims/binding], verbs: [update]}
# With deviceshare.NodeLockEnable, add: {apiGroups: [""], resources: [nodes], verbs: [get, patch]}
- {apiGroups: [topology.volcano.sh], resources: [hypernodes], verbs: [list, watch]}
# Volcano's config, and the Lease that shows that its scheduler still runs.
- {apiGroups: [""], resources: [configmaps], resourceNames: [volcano-scheduler-configmap], verbs: [get]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get]}
# Its UID tells this cluster from another, so that a log is never resumed against the wrong one.
- {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: lahar-scheduler}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: lahar-scheduler}
subjects:
- {kind: ServiceAccount, name: lahar-scheduler, namespace: lahar}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: lahar-scheduler, namespace: lahar}
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: lahar-scheduler, namespace: lahar}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: lahar-scheduler}
subjects:
- {kind: ServiceAccount, name: lahar-scheduler, namespace: lahar}
