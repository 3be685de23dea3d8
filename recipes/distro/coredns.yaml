# kind applies the storage manifest after kubeadm has run, which lets this one replace kubeadm's Corefile:
# CoreDNS 1.8 rejects the `disable` lines in its cache block. No storage provisioner is packaged, so there is no class.
apiVersion: v1
kind: ConfigMap
metadata:
  name: coredns
  namespace: kube-system
data:
  Corefile: |
    .:53 {
        errors
        health
        ready
        prometheus :9153
        kubernetes cluster.local in-addr.arpa ip6.arpa {
            pods insecure
            fallthrough in-addr.arpa ip6.arpa
        }
        forward . /etc/resolv.conf
        loop
        reload
    }
