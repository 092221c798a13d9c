# The Bell-LaPadula model of multi-level security.
attributes:
  subject.clearance: {type: ordinal, levels: [unclassified, confidential, secret, top-secret]}
  subject.categories: {type: set, optional: true}
  resource.label: {type: ordinal, levels: [unclassified, confidential, secret, top-secret]}
  resource.categories: {type: set, optional: true}
  action.name: {type: category}
bands:
  - name: allow
  - name: deny
