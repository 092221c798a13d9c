# For Linux audit logs.
title: Failed remote login
name: login-failed
logsource: {product: linux}
detection:
  selection:
    type: USER_AUTH
    res: failed
    op|startswith: 'PAM:authentication'
    addr|exists: true
    acct|exists: true
  local:
    addr: '\?'
  condition: selection and not local
---
title: Remote login
name: login-ok
logsource: {product: linux}
detection:
  selection:
    type: [USER_AUTH, USER_LOGIN]
    res: success
    addr|exists: true
  local:
    addr: '\?'
  condition: selection and not local
---
title: Many failed logins
name: many-failures
correlation:
  type: event_count
  rules: [login-failed]
  group-by: [addr]
  timespan: 10m
  condition: {gte: 10}
---
title: Password guessing that ends in success
name: guessing-then-success
description: Ten failed logins from one address within ten minutes, and then a successful one.
level: high
tags: [attack.t1110.001]
correlation:
  type: temporal_ordered
  rules: [many-failures, login-ok]
  group-by: [addr]
  timespan: 10m
---
title: Password spraying
name: spraying
description: Failed logins to eight accounts from one address within half an hour.
level: medium
tags: [attack.t1110.003]
correlation:
  type: value_count
  rules: [login-failed]
  group-by: [addr]
  timespan: 30m
  condition: {field: acct, gte: 8}
---
title: Account created
name: user-added
logsource: {product: linux}
detection:
  selection:
    type: ADD_USER
    res: success
    op: [add-user, adding, adding-user]
    auid|exists: true
  condition: selection
---
title: Account joins an administrators' group
name: made-admin
logsource: {product: linux}
detection:
  selection:
    type: [USER_MGMT, USER_CHAUTHTOK, GRP_MGMT]
    op|startswith: add
    grp: [sudo, wheel, admin, root]
    res: success
    auid|exists: true
  condition: selection
---
title: New account made admin
name: new-admin
description: One login creates an account, and within an hour adds an account to an administrators' group.
level: high
tags: [attack.t1136.001]
correlation:
  type: temporal_ordered
  rules: [user-added, made-admin]
  group-by: [auid]
  timespan: 1h
---
title: Audit logging switched off
name: logging-off
description: The kernel's auditing is disabled.
level: high
tags: [attack.t1562.012]
logsource: {product: linux}
detection:
  selection:
    type: CONFIG_CHANGE
    audit_enabled: '0'
    res: ['1', success]
  condition: selection
---
title: Refused sudo
name: sudo-refused
logsource: {product: linux}
detection:
  selection:
    type: USER_CMD
    res: failed
    auid|exists: true
  condition: selection
---
title: Command run with sudo
name: sudo
logsource: {product: linux}
detection:
  selection:
    type: USER_CMD
    res: success
    auid|exists: true
  condition: selection
---
title: Many refused sudo commands
name: many-refusals
correlation:
  type: event_count
  rules: [sudo-refused]
  group-by: [auid]
  timespan: 15m
  condition: {gte: 3}
---
title: Probing sudo until it allows
name: sudo-probing
description: Three refused sudo commands within a quarter of an hour, and then one that runs.
level: medium
tags: [attack.t1548.003]
correlation:
  type: temporal_ordered
  rules: [many-refusals, sudo]
  group-by: [auid]
  timespan: 15m
---
title: Password hashes copied
name: shadow-read
description: A program that copies files is run on /etc/shadow.
level: medium
tags: [attack.t1003.008]
logsource: {product: linux}
detection:
  selection:
    type: EXECVE
    Image|endswith: [/cat, /cp, /scp, /base64, /tar, /unshadow]
    CommandLine|re: '/etc/shadow(\s|$)'
  condition: selection
