# For Traefik's file provider. Replace KEY with a key that has the role `decide`.
http:
  routers:
    read:
      rule: PathPrefix(`/handbook/`) && Method(`GET`)
      middlewares: [clear, users, describe, riskband, hide-key]
      service: handbook
  middlewares:
    # An empty value removes a header, so the end user can't supply it.
    clear:
      headers:
        customRequestHeaders: {X-Subject-Id: "", Connection: ""}
    users:
      basicAuth: {usersFile: /etc/traefik/users, headerField: X-Subject-Id}
    describe:
      headers:
        customRequestHeaders: {Riskband-Key: KEY, X-Subject-Type: user, X-Resource-Id: handbook, X-Action: GET}
    riskband:
      forwardAuth:
        address: http://127.0.0.1:8080/v1/policies/handbook/gateway
        authRequestHeaders: [Riskband-Key, X-Subject-Type, X-Subject-Id, X-Resource-Id, X-Action]
        authResponseHeaders: [Riskband-Decision, Riskband-Mitigations]
    hide-key:
      headers:
        customRequestHeaders: {Riskband-Key: ""}
  services:
    handbook:
      loadBalancer:
        servers: [{url: "http://127.0.0.1:9000"}]
