# A cluster for the Dask Kubernetes operator, with CPU and GPU workers. Push the two images of deploy/Dockerfile to
# your registry and name them below. Then:
#   kubectl create secret generic geomtasks-s3 --from-literal AWS_ACCESS_KEY_ID=… --from-literal AWS_SECRET_ACCESS_KEY=…
#   kubectl apply -f deploy/kubernetes.yaml
# Jobs reach it with `--cluster tcp://geomtasks-scheduler:8786`.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: geomtasks
spec:
  scheduler:
    spec:
      containers:
        - name: scheduler
          image: geomtasks:cpu
          args: [dask, scheduler]
          ports:
            - {name: tcp-comm, containerPort: 8786, protocol: TCP}
            - {name: http-dashboard, containerPort: 8787, protocol: TCP}
          readinessProbe:
            httpGet: {port: http-dashboard, path: /health}
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: geomtasks
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
        - {name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP}
  worker:
    replicas: 16
    spec:
      containers:
        - name: worker
          image: geomtasks:cpu
          args: [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "1", --memory-limit, "0"]
          env:
            - {name: OPENCV_FOR_THREADS_NUM, value: "1"}
          envFrom:
            - secretRef: {name: geomtasks-s3}
          resources:
            requests: {cpu: "1", memory: 1500Mi}
            limits: {memory: 3Gi}
---
apiVersion: kubernetes.dask.org/v1
kind: DaskWorkerGroup
metadata:
  name: geomtasks-gpu
spec:
  cluster: geomtasks
  worker:
    replicas: 1
    spec:
      containers:
        - name: worker
          image: geomtasks:gpu
          args: [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "1", --memory-limit, "0", --resources, GPU=1]
          env:
            - {name: OPENCV_FOR_THREADS_NUM, value: "1"}
          envFrom:
            - secretRef: {name: geomtasks-s3}
          resources:
            requests: {cpu: "2", memory: 8Gi}
            limits: {nvidia.com/gpu: "1"}
