# Goes in `http_filters`, after a `jwt_authn` filter with `payload_in_metadata: user` and before the
# router. Define the cluster `riskband`, and replace KEY with a key that has the role `decide`.
- name: envoy.filters.http.ext_authz
  typed_config:
    "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
    failure_mode_allow: false
    # No `allowed_headers`: of the end user's headers, none that the policy reads is passed on.
    http_service:
      server_uri: {uri: "http://riskband:8080", cluster: riskband, timeout: 2s}
      path_prefix: /v1/policies/handbook/gateway
      authorization_request:
        headers_to_add:
          - {key: Riskband-Key, value: KEY}
          - {key: X-Subject-Type, value: user}
          - {key: X-Subject-Id, value: "%DYNAMIC_METADATA(envoy.filters.http.jwt_authn:user:sub)%"}
          - {key: X-Resource-Id, value: handbook}
          - {key: X-Action, value: "%REQ(:METHOD)%"}
      authorization_response:
        allowed_upstream_headers:
          patterns: [{prefix: riskband-}]
