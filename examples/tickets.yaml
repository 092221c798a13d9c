# The definition for tickets.csv, a generated export of access requests with a few wrong outcomes.
attributes:
  subject.team: {type: category}
  subject.role: {type: category}
  resource.team: {type: category}
  resource.label: {type: ordinal, levels: [public, internal, secret], risk: rises}
  context.mfa: {type: boolean}
bands:
  - name: allow
  - {name: watched, mitigations: [step-up]}
  - name: deny
table:
  band: Outcome
  map: {Approved: allow, Approved with step-up: watched, Rejected: deny, Cancelled: null}
  id: Ticket
  time: Created
  columns:
    subject.team: Requester Team
    subject.role: Role
    resource.team: System Team
    resource.label: Label
    context.mfa: MFA
