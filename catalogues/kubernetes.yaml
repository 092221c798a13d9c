# For Kubernetes audit logs. Rules that read requestObject need the audit level Request or higher.
title: Unauthenticated request
name: unauthenticated
logsource: {product: kubernetes}
detection:
  selection:
    responseStatus.code: 401
  condition: selection
---
title: Secret read
name: secret-read
logsource: {product: kubernetes}
detection:
  selection:
    verb: [get, list]
    objectRef.resource: secrets
    responseStatus.code|lt: 300
  condition: selection
---
title: Many unauthenticated requests
name: many-failures
correlation:
  type: event_count
  rules: [unauthenticated]
  group-by: [sourceIPs]
  timespan: 10m
  condition: {gte: 20}
---
title: Credential guessing that ends in a secret
name: guessing-then-success
description: Twenty unauthenticated requests from one address within ten minutes, and then it reads a secret.
level: high
tags: [attack.t1110]
correlation:
  type: temporal_ordered
  rules: [many-failures, secret-read]
  group-by: [sourceIPs]
  timespan: 10m
---
title: Forbidden request
name: forbidden
logsource: {product: kubernetes}
detection:
  selection:
    responseStatus.code: 403
    objectRef.resource|exists: true
  condition: selection
---
title: Command run in a pod
name: exec
logsource: {product: kubernetes}
detection:
  selection:
    objectRef.resource: pods
    objectRef.subresource: [exec, attach]
    responseStatus.code|lt: 300
  condition: selection
---
title: Many kinds of forbidden request
name: many-refusals
correlation:
  type: value_count
  rules: [forbidden]
  group-by: [user.username]
  timespan: 10m
  condition: {field: objectRef.resource, gte: 6}
---
title: Probing that ends in a secret
name: probing-secret
description: One user is forbidden six kinds of resource within ten minutes, and then reads a secret.
level: high
tags: [attack.t1552.007]
correlation:
  type: temporal_ordered
  rules: [many-refusals, secret-read]
  group-by: [user.username]
  timespan: 15m
---
title: Probing that ends in a shell
name: probing-exec
description: One user is forbidden six kinds of resource within ten minutes, and then runs a command in a pod.
level: high
tags: [attack.t1609]
correlation:
  type: temporal_ordered
  rules: [many-refusals, exec]
  group-by: [user.username]
  timespan: 15m
---
title: Service account created
name: account-added
logsource: {product: kubernetes}
detection:
  selection:
    verb: create
    objectRef.resource: serviceaccounts
    responseStatus.code|lt: 300
  token:
    objectRef.subresource: token
  condition: selection and not token
---
title: Binding to cluster-admin
name: made-admin
logsource: {product: kubernetes}
detection:
  selection:
    verb: [create, update]
    objectRef.resource: clusterrolebindings
    requestObject.roleRef.name: cluster-admin
    responseStatus.code|lt: 300
  condition: selection
---
title: New account made admin
name: new-admin
description: One user creates a service account, and within an hour binds an account to cluster-admin.
level: high
tags: [attack.t1098.006]
correlation:
  type: temporal_ordered
  rules: [account-added, made-admin]
  group-by: [user.username]
  timespan: 1h
---
title: Events erased
name: events-erased
description: Someone other than a controller deletes the cluster's events.
level: medium
tags: [attack.t1070]
logsource: {product: kubernetes}
detection:
  selection:
    verb: [delete, deletecollection]
    objectRef.resource: events
    responseStatus.code|lt: 300
  controller:
    user.username|startswith: ['system:serviceaccount:kube-system:', 'system:kube-']
  condition: selection and not controller
---
title: Privileged pod created
name: privileged-pod
description: Someone other than a controller or a node creates a pod that can reach its host.
level: medium
tags: [attack.t1611]
logsource: {product: kubernetes}
detection:
  selection:
    verb: create
    objectRef.resource: pods
    requestObject.spec.containers.securityContext.privileged: true
    responseStatus.code|lt: 300
  controller:
    user.username|startswith: ['system:serviceaccount:kube-system:', 'system:node:']
  condition: selection and not controller
