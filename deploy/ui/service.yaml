apiVersion: v1
kind: Service
metadata:
  name: lahar-ui
  namespace: lahar
  labels: {app: lahar-ui}
spec:
  selector: {app: lahar-recorder}
  ports:
  - {name: https, port: 443, targetPort: https}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: lahar-ui}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:auth-delegator"}
subjects:
- {kind: ServiceAccount, name: lahar-recorder, namespace: lahar}
