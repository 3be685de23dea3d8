# nodesmith up -- --config kind.yaml
#
# logins.json has the form of Docker's config.json:
#   {"auths": {"harbor.acme.example": {"username": "ci", "password": "..."}}}
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
nodes:
  - role: control-plane
    extraMounts:
      - {hostPath: logins.json, containerPath: /etc/nodesmith/registry-logins.json, readOnly: true}
    extraPortMappings:
      - {containerPort: 22, hostPort: 2222, listenAddress: 127.0.0.1}
