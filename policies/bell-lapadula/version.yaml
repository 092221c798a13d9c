source: |
  # No read up.
  when action.name == "read" && subject.clearance >= resource.label
    && subject.categories contains resource.categories then allow
  # No write down.
  when action.name == "write" && subject.clearance <= resource.label
    && resource.categories contains subject.categories then allow
  otherwise deny
