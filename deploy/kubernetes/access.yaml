# All that a coordinator needs. Keep the namespace for examroom alone: whoever may create a Job can read its Secrets.
apiVersion: v1
kind: Namespace
metadata:
  name: examroom
  labels:
    # `restricted` wants the runtime's seccomp profile, which refuses the namespaces that a room is made of.
    pod-security.kubernetes.io/enforce: baseline
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: coordinator, namespace: examroom}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: coordinator, namespace: examroom}
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [create, get, delete]}
  - {apiGroups: [""], resources: [pods, events], verbs: [list]}
  # Tasks go out and records come back this way.
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: coordinator, namespace: examroom}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: coordinator}
subjects:
  - {kind: ServiceAccount, name: coordinator, namespace: examroom}
