# Sends profiles of every node to an OpenTelemetry collector. Build the image from the Containerfile
# beside this, and set its name and the collector's URL here.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: skep-profiler
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: skep-profiler
  template:
    metadata:
      labels:
        app.kubernetes.io/name: skep-profiler
    spec:
      hostPID: true
      # So that host.name is the node's.
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
        kubernetes.io/arch: amd64
      tolerations:
        - operator: Exists
      containers:
        - name: skep
          image: skep:0.1.0
          args: [profile, --all, --engine, kernel, -F, "19", --otlp, "http://otel-collector:4317"]
          securityContext:
            privileged: true
            readOnlyRootFilesystem: true
          resources:
            requests:
              cpu: 50m
              memory: 256Mi
            limits:
              memory: 1Gi
