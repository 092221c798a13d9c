# For syslog and journald.
title: Failed remote login
name: login-failed
logsource: {product: linux}
detection:
  selection:
    event: login-failed
    source|exists: true
  condition: selection
---
title: Remote login
name: login-ok
logsource: {product: linux}
detection:
  selection:
    event: login-ok
    source|exists: true
  condition: selection
---
title: Login to an account that does not exist
name: unknown-user
logsource: {product: linux}
detection:
  selection:
    event: unknown-user
  condition: selection
---
title: Many failed logins
name: many-failures
correlation:
  type: event_count
  rules: [login-failed]
  group-by: [source]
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
  group-by: [source]
  timespan: 10m
---
title: Password spraying
name: spraying
description: Failed logins to eight accounts from one address within half an hour.
level: medium
tags: [attack.t1110.003]
correlation:
  type: value_count
  rules: [login-failed, unknown-user]
  group-by: [source]
  timespan: 30m
  condition: {field: user, gte: 8}
---
title: Sustained password guessing
name: sustained-guessing
description: Fifty failed logins from one address within an hour.
level: low
tags: [attack.t1110.001]
correlation:
  type: event_count
  rules: [login-failed]
  group-by: [source]
  timespan: 1h
  condition: {gte: 50}
---
title: Account created
name: user-added
logsource: {product: linux}
detection:
  selection:
    event: user-added
  condition: selection
---
title: Account joins an administrators' group
name: made-admin
logsource: {product: linux}
detection:
  selection:
    event: group-joined
    group: [sudo, wheel, admin, root]
  condition: selection
---
title: New account made admin
name: new-admin
description: An account joins sudo, wheel, admin or root within a day of its creation.
level: high
tags: [attack.t1136.001]
correlation:
  type: temporal_ordered
  rules: [user-added, made-admin]
  group-by: [host, user]
  timespan: 1d
---
title: New account with user id 0
name: second-root
description: A new account is root under another name.
level: critical
tags: [attack.t1136.001]
logsource: {product: linux}
detection:
  selection:
    event: user-added
    uid: '0'
  condition: selection
---
title: Refused sudo
name: sudo-refused
logsource: {product: linux}
detection:
  selection:
    event: sudo-refused
  condition: selection
---
title: Command run with sudo
name: sudo
logsource: {product: linux}
detection:
  selection:
    event: sudo
  condition: selection
---
title: Many refused sudo commands
name: many-refusals
correlation:
  type: event_count
  rules: [sudo-refused]
  group-by: [user]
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
  group-by: [user]
  timespan: 15m
---
title: Logging switched off
name: logging-off
description: A command run with sudo stops the system log or the audit system.
level: high
tags: [attack.t1562.001]
logsource: {product: linux}
detection:
  sudo:
    event: sudo
  service:
    command|re: '(systemctl\s+(\S+\s+)*(stop|disable|mask)\s+(\S+\s+)*(auditd|rsyslog|syslog-ng|systemd-journald))|(service\s+(auditd|rsyslog|syslog-ng)\s+stop)'
  kernel:
    command|re: 'auditctl\s+(-e\s*0|-D)\b'
  condition: sudo and (service or kernel)
