# Stands by on every Linux node. It logs failures and incidents as JSON, serves metrics on the node's port 9753, and keeps
# a recording of recent incidents for `kubectl dnstrace incidents`.
# Set `image` to where you put the one from tools/build-image.
# Before Kubernetes 1.30, which does not know appArmorProfile, apply it with --validate=false.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: dnstrace
  namespace: kube-system
  labels: {app.kubernetes.io/name: dnstrace}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: dnstrace, app.kubernetes.io/instance: daemon}
  template:
    metadata:
      labels: {app.kubernetes.io/name: dnstrace, app.kubernetes.io/instance: daemon}
      annotations:
        # appArmorProfile below, as Kubernetes before 1.30 takes it.
        container.apparmor.security.beta.kubernetes.io/dnstrace: unconfined
        prometheus.io/scrape: "true"
        prometheus.io/port: "9753"
    spec:
      nodeSelector: {kubernetes.io/os: linux}
      # A full node, or one under disk pressure, takes it only with `priorityClassName: system-node-critical`.
      tolerations: [{operator: Exists}]
      # It has to start where the pod network and the cluster's DNS are broken.
      hostNetwork: true
      dnsPolicy: Default
      # Pods are found by their processes, and the node's files under /proc/1/root, so it mounts none of those.
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      # It outlasts a restart of the container. Use a hostPath to have it outlast the pod too.
      volumes: [{name: history, emptyDir: {}}]
      containers:
        - name: dnstrace
          image: localhost/dnstrace:latest
          imagePullPolicy: IfNotPresent
          args: [trace, --standby, --output=json, --fold, --node-name=$(NODE_NAME), "--metrics=:9753",
                 --history=/var/lib/dnstrace, --max-size=64M]
          env: [{name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
          volumeMounts: [{name: history, mountPath: /var/lib/dnstrace}]
          ports: [{name: metrics, containerPort: 9753}]
          readinessProbe: {httpGet: {host: 127.0.0.1, port: metrics, path: /ready}, timeoutSeconds: 5}
          resources:
            requests: {cpu: 20m, memory: 64Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            # The runtimes' own profiles keep a container out of other processes' folders in /proc.
            appArmorProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
            capabilities:
              drop: [ALL]
              add:
                - SYS_ADMIN # BPF, and entering pods' network namespaces
                - PERFMON # kprobes and tracepoints, under the seccomp profile of CRI-O 1.31 to 1.35
                - NET_ADMIN # tc hooks, and reading rules and conntrack
                - SYS_PTRACE # other processes' namespaces, roots and sockets
                - DAC_READ_SEARCH # the same, for processes of other users
                - SYSLOG # the addresses in /proc/kallsyms
                - SYS_RESOURCE # locked memory for BPF maps on Linux 5.10
