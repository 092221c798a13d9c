# For AWS CloudTrail.
title: Failed console login
name: login-failed
logsource: {product: aws}
detection:
  selection:
    eventName: ConsoleLogin
    responseElements.ConsoleLogin: Failure
    userIdentity.userName|exists: true
  condition: selection
---
title: Console login
name: login-ok
logsource: {product: aws}
detection:
  selection:
    eventName: ConsoleLogin
    responseElements.ConsoleLogin: Success
  condition: selection
---
title: Many failed logins
name: many-failures
correlation:
  type: event_count
  rules: [login-failed]
  group-by: [sourceIPAddress]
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
  group-by: [sourceIPAddress]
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
  group-by: [sourceIPAddress]
  timespan: 30m
  condition: {field: userIdentity.userName, gte: 8}
---
title: User created
name: user-added
logsource: {product: aws}
detection:
  selection:
    eventSource: iam.amazonaws.com
    eventName: CreateUser
  failed:
    errorCode|exists: true
  condition: selection and not failed
---
title: User given administrator access
name: made-admin
logsource: {product: aws}
detection:
  policy:
    eventName: AttachUserPolicy
    requestParameters.policyArn|endswith: [/AdministratorAccess, /IAMFullAccess]
  group:
    eventName: AddUserToGroup
    requestParameters.groupName|contains: admin
  failed:
    errorCode|exists: true
  condition: (policy or group) and not failed
---
title: New account made admin
name: new-admin
description: A user gets administrator access within a day of its creation.
level: high
tags: [attack.t1136.003]
correlation:
  type: temporal_ordered
  rules: [user-added, made-admin]
  group-by: [requestParameters.userName]
  timespan: 1d
---
title: Logging switched off
name: logging-off
description: CloudTrail, flow logs, GuardDuty or Config is stopped or deleted.
level: high
tags: [attack.t1562.008]
logsource: {product: aws}
detection:
  selection:
    eventName: [StopLogging, DeleteTrail, DeleteFlowLogs, DeleteDetector, StopConfigurationRecorder]
  failed:
    errorCode|exists: true
  condition: selection and not failed
---
title: Refused call
name: refused
logsource: {product: aws}
detection:
  selection:
    errorCode|contains: [AccessDenied, UnauthorizedOperation]
    actor|exists: true
  condition: selection
---
title: Call that gains credentials or rights
name: gain
logsource: {product: aws}
detection:
  selection:
    eventName: [AssumeRole, GetSecretValue, CreateAccessKey, CreateLoginProfile, AttachUserPolicy, PutUserPolicy]
    actor|exists: true
  failed:
    errorCode|exists: true
  condition: selection and not failed
---
title: Many kinds of refused call
name: many-refusals
correlation:
  type: value_count
  rules: [refused]
  group-by: [actor]
  timespan: 15m
  condition: {field: eventName, gte: 10}
---
title: Probing that ends in an allow
name: probing
description: Ten different calls are refused within a quarter of an hour, and then one gains credentials or rights.
level: high
tags: [attack.t1580]
correlation:
  type: temporal_ordered
  rules: [many-refusals, gain]
  group-by: [actor]
  timespan: 15m
---
title: Root login without a second factor
name: root-login
description: The account's root user signs in with a password alone.
level: critical
tags: [attack.t1078.004]
logsource: {product: aws}
detection:
  selection:
    eventName: ConsoleLogin
    userIdentity.type: Root
    responseElements.ConsoleLogin: Success
    additionalEventData.MFAUsed: 'No'
  condition: selection
