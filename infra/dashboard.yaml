# The dashboard on Kubernetes. docs/operations.md names the image, secrets and volume that it expects.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: morfast-dashboard
spec:
  replicas: 1
  selector:
    matchLabels: { app.kubernetes.io/name: morfast-dashboard }
  template:
    metadata:
      labels: { app.kubernetes.io/name: morfast-dashboard }
    spec:
      automountServiceAccountToken: false
      securityContext: { runAsNonRoot: true }
      containers:
        - name: dashboard
          image: morfast
          imagePullPolicy: IfNotPresent
          args: [morfast, dashboard, /fleet/fleet.yaml, --host, 0.0.0.0, --port, "8050"]
          env:
            - name: MORFAST_DASHBOARD_PASSWORD
              valueFrom:
                secretKeyRef: { name: morfast-dashboard, key: password }
          envFrom:
            - secretRef: { name: morfast-s3 }
          ports:
            - { name: http, containerPort: 8050, protocol: TCP }
          # Every path requires the password, so the probe only connects.
          readinessProbe:
            tcpSocket: { port: http }
          resources:
            requests: { cpu: "1", memory: 2Gi }
            limits: { memory: 4Gi }
          volumeMounts:
            - { name: fleet, mountPath: /fleet, readOnly: true }
      volumes:
        - name: fleet
          persistentVolumeClaim: { claimName: morfast-fleet }
---
# The service speaks plain HTTP, so expose it only through an ingress that adds TLS.
apiVersion: v1
kind: Service
metadata:
  name: morfast-dashboard
spec:
  type: ClusterIP
  selector: { app.kubernetes.io/name: morfast-dashboard }
  ports:
    - { name: http, protocol: TCP, port: 8050, targetPort: http }
