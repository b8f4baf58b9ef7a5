apiVersion: v2
name: gputide
description: Keeps training jobs alive and cheap on spot GPUs
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
