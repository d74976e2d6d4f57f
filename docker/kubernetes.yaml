# GPU workers for an Airflow that runs CeleryExecutor. The cluster needs AMD's device plugin.
# Each pod gets one GPU to itself, so pods share no lease folder. docs/guides/deployment.md is the manual.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: rocprof-gpu-worker
spec:
  replicas: 8
  selector:
    matchLabels: {app: rocprof-gpu-worker}
  template:
    metadata:
      labels: {app: rocprof-gpu-worker}
    spec:
      terminationGracePeriodSeconds: 3600  # lets a running shard finish
      securityContext:
        runAsNonRoot: true
        supplementalGroups: [110]  # what `stat -c %g /dev/kfd` prints on a node
      containers:
        - name: worker
          image: airflow-rocprof-gpu-worker:1.1.0  # built from Dockerfile.rocm, and pushed to your registry
          args: [airflow, celery, worker, --queues, gpu, --concurrency, "1"]
          envFrom:
            - secretRef: {name: airflow-settings}  # x-settings of compose.yaml, with your addresses
          resources:
            requests: {cpu: "8", memory: 32Gi}
            limits: {amd.com/gpu: 1}
          volumeMounts:
            - {name: dags, mountPath: /opt/airflow/dags, readOnly: true}
      volumes:
        - name: dags
          persistentVolumeClaim: {claimName: airflow-dags, readOnly: true}
