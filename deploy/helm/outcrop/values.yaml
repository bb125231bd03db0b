image:
  # Required: where you pushed the image that deploy/Dockerfile builds.
  repository: ""
  # By default the chart's appVersion.
  tag: ""
  pullSecrets: []

# Tags what mirrors create. Unique in an account, and never changed.
installation: outcrop

# More than one needs PostgreSQL.
replicas: 1

policies:
  # File name: its text. Files that the policy names, such as a jwks_file, can go here too.
  files: {}
  # Or a ConfigMap of such files that you keep yourself.
  configMap: ""

postgres:
  # A Secret that holds a postgres:// URL. Without one, the database is SQLite on a volume.
  secret: ""
  key: url

sqlite:
  # A claim that you keep yourself. Otherwise the chart makes one, which outlives the release.
  existingClaim: ""
  size: 5Gi
  # Block storage, not NFS. By default the cluster's default class.
  storageClass: ""

tls:
  # A kubernetes.io/tls Secret, if Outcrop itself is to serve HTTPS.
  secret: ""

# Secrets to mount, each at /run/secrets/outcrop/NAME/, for the policy's `{ file: … }`.
secrets: []

# As in a container: for the policy's `{ env: … }`, and for OUTCROP_…, AWS_… and OTEL_… settings.
env: []

serviceAccount:
  # For a `kubernetes` mirror or source in this cluster.
  automountToken: false
  create: true
  # By default the release's name, with -outcrop unless it says that already.
  name: ""
  # Such as eks.amazonaws.com/role-arn.
  annotations: {}

service:
  type: ClusterIP
  # By default 80, or 443 with tls.secret.
  port: 0
  annotations: {}

ingress:
  # There is an Ingress if this is set.
  host: ""
  className: ""
  tlsSecret: ""
  annotations: {}

resources:
  requests:
    cpu: 100m
    memory: 256Mi

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}

# On OpenShift, which picks its own ids, set these three ids to null.
podSecurityContext:
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  # Otherwise each start would open the database file to the group.
  fsGroupChangePolicy: OnRootMismatch
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
