# For every attack in a built-in catalogue: a sample that fires, and near misses that don't.
# A sample is lines with how often each repeats. @N counts the lines, and @TIME moves on by a second.
# A near miss is a replacement in the sample's text or, with a number, another count for its first line.
linux-auth:
  frame: '@TIME web1 @LINE'
  attacks:
    Password guessing that ends in success:
      sample: [[10, 'sshd[1]: Failed password for ann from 192.0.2.7 port @N ssh2'], [1, 'sshd[1]: Accepted password for ann from 192.0.2.7 port 1 ssh2']]
      misses: [9, ['Accepted password for ann from 192.0.2.7', 'Accepted password for ann from 192.0.2.8'], ['Failed password', 'Failed publickey']]
    Password spraying:
      sample: [[8, 'sshd[1]: Failed password for invalid user u@N from 192.0.2.7 port 1 ssh2']]
      misses: [7, ['u@N', 'u']]
    Sustained password guessing:
      sample: [[50, 'sshd[1]: Failed password for root from 192.0.2.7 port 1 ssh2']]
      misses: [49]
    New account made admin:
      sample: [[1, 'useradd[1]: new user: name=svc, UID=1007, GID=1007, home=/h, shell=/bin/sh'], [1, 'gpasswd[2]: user svc added by root to group wheel']]
      misses: [[wheel, users], [user svc, user ann], [added by root to, removed by root from]]
    New account with user id 0:
      sample: [[1, 'useradd[1]: new user: name=toor, UID=0, GID=0, home=/h, shell=/bin/sh']]
      misses: [[UID=0, UID=1000]]
    Probing sudo until it allows:
      sample: [[3, 'sudo: ann : command not allowed ; TTY=pts/0 ; PWD=/ ; USER=root ; COMMAND=/bin/c@N'], [1, 'sudo: ann : TTY=pts/0 ; PWD=/ ; USER=root ; COMMAND=/usr/bin/vi']]
      misses: [2]
    Logging switched off:
      sample: [[1, 'sudo: ann : TTY=pts/0 ; PWD=/ ; USER=root ; COMMAND=/usr/bin/systemctl stop auditd']]
      misses: [[stop, restart], [auditd, nginx]]
auditd:
  frame: '@LINE'
  attacks:
    Password guessing that ends in success:
      sample:
        - [10, "type=USER_AUTH msg=audit(@EPOCH:@N): pid=1 uid=0 msg='op=PAM:authentication acct=\"ann\" addr=192.0.2.7 res=failed'"]
        - [1, "type=USER_LOGIN msg=audit(@EPOCH:@N): pid=1 uid=0 auid=1000 msg='op=login id=1000 addr=192.0.2.7 res=success'"]
      misses: [9, [192.0.2.7, '?']]
    Password spraying:
      sample: [[8, "type=USER_AUTH msg=audit(@EPOCH:@N): pid=1 uid=0 msg='op=PAM:authentication acct=\"u@N\" addr=192.0.2.7 res=failed'"]]
      misses: [7, ['PAM:authentication', pubkey]]
    New account made admin:
      sample:
        - [1, "type=ADD_USER msg=audit(@EPOCH:@N): pid=1 uid=0 auid=1000 msg='op=add-user acct=\"svc\" addr=? res=success'"]
        - [1, "type=USER_MGMT msg=audit(@EPOCH:@N): pid=1 uid=0 auid=1000 msg='op=add-user-to-group grp=\"wheel\" acct=\"svc\" addr=? res=success'"]
      misses: [[wheel, users]]
    Audit logging switched off:
      sample: [[1, 'type=CONFIG_CHANGE msg=audit(@EPOCH:@N): op=set audit_enabled=0 old=1 auid=1000 ses=1 res=1']]
      misses: [[audit_enabled=0, audit_enabled=1], [res=1, res=0]]
    Probing sudo until it allows:
      sample:
        - [3, "type=USER_CMD msg=audit(@EPOCH:@N): pid=1 uid=1000 auid=1000 msg='cwd=\"/\" cmd=6964202D75 res=failed'"]
        - [1, "type=USER_CMD msg=audit(@EPOCH:@N): pid=1 uid=1000 auid=1000 msg='cwd=\"/\" cmd=\"vi\" res=success'"]
      misses: [2]
    Password hashes copied:
      sample: [[1, "type=SYSCALL msg=audit(@EPOCH:@N): syscall=59 auid=1000 exe=\"/usr/bin/cat\"\ntype=EXECVE msg=audit(@EPOCH:@N): argc=2 a0=\"cat\" a1=\"/etc/shadow\""]]
      misses: [[shadow, passwd], [bin/cat, bin/stat]]
cloudtrail:
  frame: '{"eventTime": "@TIME", "eventID": "@N", "eventSource": "iam.amazonaws.com", "sourceIPAddress": "192.0.2.7", @LINE}'
  attacks:
    Password guessing that ends in success:
      sample:
        - [10, '"eventName": "ConsoleLogin", "userIdentity": {"userName": "ann"}, "responseElements": {"ConsoleLogin": "Failure"}']
        - [1, '"eventName": "ConsoleLogin", "userIdentity": {"userName": "ann"}, "responseElements": {"ConsoleLogin": "Success"}']
      misses: [9]
    Password spraying:
      sample: [[8, '"eventName": "ConsoleLogin", "userIdentity": {"userName": "u@N"}, "responseElements": {"ConsoleLogin": "Failure"}']]
      misses: [7]
    New account made admin:
      sample:
        - [1, '"eventName": "CreateUser", "userIdentity": {"arn": "a"}, "requestParameters": {"userName": "svc"}']
        - [1, '"eventName": "AttachUserPolicy", "userIdentity": {"arn": "a"}, "requestParameters": {"userName": "svc", "policyArn": "arn:aws:iam::aws:policy/AdministratorAccess"}']
      misses: [[AdministratorAccess, ReadOnlyAccess], ['"svc", ', '"ann", ']]
    Logging switched off:
      sample: [[1, '"eventName": "StopLogging", "userIdentity": {"arn": "a"}']]
      misses: [[Stop, Start], ['"eventName"', '"errorCode": "TrailNotFound", "eventName"']]
    Probing that ends in an allow:
      sample: [[10, '"eventName": "List@N", "userIdentity": {"arn": "a"}, "errorCode": "AccessDenied"'], [1, '"eventName": "GetSecretValue", "userIdentity": {"arn": "a"}']]
      misses: [9, ['List@N', List]]
    Root login without a second factor:
      sample: [[1, '"eventName": "ConsoleLogin", "userIdentity": {"type": "Root"}, "responseElements": {"ConsoleLogin": "Success"}, "additionalEventData": {"MFAUsed": "No"}']]
      misses: [['"No"', '"Yes"']]
kubernetes:
  frame: '{"auditID": "@N", "stage": "ResponseComplete", "requestReceivedTimestamp": "@TIME", "sourceIPs": ["192.0.2.7"], "user": {"username": "ann"}, @LINE}'
  attacks:
    Credential guessing that ends in a secret:
      sample: [[20, '"verb": "get", "responseStatus": {"code": 401}'], [1, '"verb": "list", "objectRef": {"resource": "secrets"}, "responseStatus": {"code": 200}']]
      misses: [19]
    Probing that ends in a secret:
      sample: [[6, '"verb": "list", "objectRef": {"resource": "r@N"}, "responseStatus": {"code": 403}'], [1, '"verb": "get", "objectRef": {"resource": "secrets"}, "responseStatus": {"code": 200}']]
      misses: [5, ['200', '404']]
    Probing that ends in a shell:
      sample: [[6, '"verb": "list", "objectRef": {"resource": "r@N"}, "responseStatus": {"code": 403}'], [1, '"verb": "create", "objectRef": {"resource": "pods", "subresource": "exec"}, "responseStatus": {"code": 101}']]
      misses: [5, [exec, log]]
    New account made admin:
      sample:
        - [1, '"verb": "create", "objectRef": {"resource": "serviceaccounts"}, "responseStatus": {"code": 201}']
        - [1, '"verb": "create", "objectRef": {"resource": "clusterrolebindings"}, "requestObject": {"roleRef": {"name": "cluster-admin"}}, "responseStatus": {"code": 201}']
      misses: [[cluster-admin, view]]
    Events erased:
      sample: [[1, '"verb": "deletecollection", "objectRef": {"resource": "events"}, "responseStatus": {"code": 200}']]
      misses: [[deletecollection, list], ['"ann"', '"system:serviceaccount:kube-system:namespace-controller"']]
    Privileged pod created:
      sample: [[1, '"verb": "create", "objectRef": {"resource": "pods"}, "requestObject": {"spec": {"containers": [{}, {"securityContext": {"privileged": true}}]}}, "responseStatus": {"code": 201}']]
      misses: [['true', 'false']]
decisions:
  frame: '{"time": "@TIME", "subject": "ann", @LINE}'
  attacks:
    Probing that ends in an allow:
      sample: [[10, '"effect": "deny"'], [1, '"effect": "mitigate"']]
      misses: [9]
    Sweep of forbidden resources:
      sample: [[25, '"effect": "deny", "attributes": {"resource.id": "r@N"}']]
      misses: [24, ['r@N', r]]
    Tampering with attributes:
      sample: [[20, '"effect": "deny", "reason": "invalid_attribute"']]
      misses: [19, [invalid_attribute, policy]]
