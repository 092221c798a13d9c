# For Riskband's own decision log, and OPA's.
title: Denied request
name: denied
logsource: {product: riskband}
detection:
  selection:
    effect: deny
    actor|exists: true
  condition: selection
---
title: Allowed request
name: allowed
logsource: {product: riskband}
detection:
  selection:
    effect: [allow, mitigate]
    actor|exists: true
  condition: selection
---
title: Many denials
name: many-denials
correlation:
  type: event_count
  rules: [denied]
  group-by: [actor]
  timespan: 5m
  condition: {gte: 10}
---
title: Probing that ends in an allow
name: probing
description: One subject is denied ten times within five minutes, and then allowed.
level: high
tags: [attack.t1078]
correlation:
  type: temporal_ordered
  rules: [many-denials, allowed]
  group-by: [actor]
  timespan: 5m
---
title: Denied resource
name: denied-resource
logsource: {product: riskband}
detection:
  selection:
    effect: deny
    actor|exists: true
    attributes.resource.id|exists: true
  condition: selection
---
title: Sweep of forbidden resources
name: sweep
description: One subject is denied twenty-five different resources within an hour.
level: medium
tags: [attack.t1213]
correlation:
  type: value_count
  rules: [denied-resource]
  group-by: [actor]
  timespan: 1h
  condition: {field: attributes.resource.id, gte: 25}
---
title: Malformed request
name: malformed
logsource: {product: riskband}
detection:
  selection:
    reason: [invalid_attribute, out_of_range]
    actor|exists: true
  condition: selection
---
title: Tampering with attributes
name: tampering
description: Twenty requests for one subject hold invalid values within ten minutes.
level: medium
tags: [attack.t1190]
correlation:
  type: event_count
  rules: [malformed]
  group-by: [actor]
  timespan: 10m
  condition: {gte: 20}
