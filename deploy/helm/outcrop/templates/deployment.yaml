{{- $name := include "outcrop.name" . }}
{{- $scheme := include "outcrop.scheme" . }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "outcrop.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if .Values.postgres.secret }}
    # The first replica of a new version makes all older ones unready, so the new start together.
    type: RollingUpdate
    rollingUpdate: { maxSurge: 100%, maxUnavailable: 0 }
    {{- else }}
    # The old process has to let go of the SQLite file first.
    type: Recreate
    {{- end }}
  selector:
    matchLabels: {{- include "outcrop.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "outcrop.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      serviceAccountName: {{ include "outcrop.serviceAccount" . }}
      # Only Kubernetes mirrors and sources need it. The clouds' workload identities mount tokens of their own.
      automountServiceAccountToken: {{ .Values.serviceAccount.automountToken }}
      enableServiceLinks: false
      # Requests and deliveries in flight can take a minute to finish.
      terminationGracePeriodSeconds: 75
      securityContext: {{ toJson .Values.podSecurityContext }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "outcrop.selector" . | nindent 14 }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      containers:
        - name: outcrop
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          args: [serve]
          env:
            - { name: OUTCROP_LISTEN, value: "0.0.0.0:8080" }
            - { name: OUTCROP_POLICIES, value: /etc/outcrop/policies }
            - { name: OUTCROP_INSTALLATION, value: {{ quote .Values.installation }} }
            - name: OUTCROP_DATABASE
              {{- if .Values.postgres.secret }}
              valueFrom:
                secretKeyRef:
                  name: {{ quote .Values.postgres.secret }}
                  key: {{ quote .Values.postgres.key }}
              {{- else }}
              value: sqlite:///var/lib/outcrop/outcrop.db
              {{- end }}
            {{- if .Values.tls.secret }}
            - { name: OUTCROP_TLS_CERT, value: /etc/outcrop/tls/tls.crt }
            - { name: OUTCROP_TLS_KEY, value: /etc/outcrop/tls/tls.key }
            {{- end }}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - { name: {{ $scheme }}, containerPort: 8080 }
          startupProbe:
            httpGet: { path: /healthz, port: {{ $scheme }}, scheme: {{ upper $scheme }} }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: { path: /healthz, port: {{ $scheme }}, scheme: {{ upper $scheme }} }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: {{ $scheme }}, scheme: {{ upper $scheme }} }
            periodSeconds: 3
            timeoutSeconds: 3
          lifecycle:
            # Connections still arrive until every node has heard that the pod is leaving.
            preStop:
              sleep: { seconds: 5 }
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: policies, mountPath: /etc/outcrop/policies, readOnly: true }
            {{- if not .Values.postgres.secret }}
            - { name: data, mountPath: /var/lib/outcrop }
            # SQLite builds a copy there when it erases a withdrawn value.
            - { name: tmp, mountPath: /tmp }
            {{- end }}
            {{- if .Values.tls.secret }}
            - { name: tls, mountPath: /etc/outcrop/tls, readOnly: true }
            {{- end }}
            {{- range $index, $secret := .Values.secrets }}
            - name: secret-{{ $index }}
              mountPath: {{ printf "/run/secrets/outcrop/%s" $secret | quote }}
              readOnly: true
            {{- end }}
      volumes:
        - name: policies
          configMap:
            name: {{ .Values.policies.configMap | default $name | quote }}
        {{- if not .Values.postgres.secret }}
        - name: data
          persistentVolumeClaim:
            claimName: {{ .Values.sqlite.existingClaim | default $name | quote }}
        - { name: tmp, emptyDir: {} }
        {{- end }}
        {{- with .Values.tls.secret }}
        - name: tls
          secret: { secretName: {{ quote . }} }
        {{- end }}
        {{- range $index, $secret := .Values.secrets }}
        - name: secret-{{ $index }}
          secret: { secretName: {{ quote $secret }} }
        {{- end }}
