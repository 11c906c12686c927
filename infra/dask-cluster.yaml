# A cluster for the Dask Kubernetes operator. docs/operations.md names the image, secret and volume that it expects.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: morfast
spec:
  worker:
    replicas: 4
    spec:
      automountServiceAccountToken: false
      securityContext: { runAsNonRoot: true }
      containers:
        - name: worker
          image: morfast
          imagePullPolicy: IfNotPresent
          # Dask's automatic limit divides the pod's memory by the node's cores. Keep this equal to limits.memory.
          args: [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "1", --memory-limit, 8GiB]
          envFrom:
            - secretRef: { name: morfast-s3 }
          resources:
            requests: { cpu: "1", memory: 4Gi }
            limits: { memory: 8Gi }
          volumeMounts:
            - { name: fleet, mountPath: /fleet, readOnly: true }
      volumes:
        - name: fleet
          persistentVolumeClaim: { claimName: morfast-fleet }
  scheduler:
    spec:
      automountServiceAccountToken: false
      securityContext: { runAsNonRoot: true }
      containers:
        # The scheduler unpickles the tasks, so it needs morfast as the workers do.
        - name: scheduler
          image: morfast
          imagePullPolicy: IfNotPresent
          args: [dask, scheduler]
          ports:
            - { name: tcp-comm, containerPort: 8786, protocol: TCP }
            - { name: http-dashboard, containerPort: 8787, protocol: TCP }
          readinessProbe:
            httpGet: { port: http-dashboard, path: /health }
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: morfast
        dask.org/component: scheduler
      ports:
        - { name: tcp-comm, protocol: TCP, port: 8786, targetPort: tcp-comm }
        - { name: http-dashboard, protocol: TCP, port: 8787, targetPort: http-dashboard }
---
# Dask runs any code that it is sent. Only the cluster itself, the operator and pods marked as clients may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: morfast-dask
spec:
  podSelector:
    matchLabels: { dask.org/cluster-name: morfast }
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: { dask.org/cluster-name: morfast }
        - podSelector:
            matchLabels: { morfast/client: "true" }
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: dask-operator }
