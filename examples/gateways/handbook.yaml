# A policy for the gateways' configurations beside it.
attributes:
  subject.team: {type: category}
  resource.id: {type: category}
  action.name: {type: category}
bands: [{name: allow}, {name: deny}]
resource_types: [page]
gateway:
  headers:
    subject.type: X-Subject-Type
    subject.id: X-Subject-Id
    resource.id: X-Resource-Id
    action.name: X-Action
