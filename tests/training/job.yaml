apiVersion: batch/v1
kind: Job
metadata:
  name: train
  labels: {team: research}
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  backoffLimit: 100
  template:
    metadata:
      labels: {app: train}
    spec:
      subdomain: train                    # a headless Service gives worker 0 its name
      restartPolicy: Never
      terminationGracePeriodSeconds: 30   # one step and one checkpoint must fit
      containers:
        - name: worker
          image: example.com/trainer      # PyTorch, kubectl and the script
          command:
            - torchrun
            - --nnodes=2:3
            - --max-restarts=100
            - --rdzv-backend=c10d
            - --rdzv-endpoint=train-0.train:29400
            - --rdzv-conf=last_call_timeout=10
            - /app/train.py
            - --job=job/train
            - --checkpoints=/shared
          env:
            # Each new set of workers meets in a store that has no keys of the last.
            - {name: TORCH_DISABLE_SHARE_RDZV_TCP_STORE, value: "1"}
          resources:
            limits: {nvidia.com/gpu: 1}
