apiVersion: v2
name: headroom
description: A node autoscaler and second scheduler that has declared capacity ready and keeps it for its owner
type: application
version: 0.1.0-dev
appVersion: v0.1.0-dev
kubeVersion: ">=1.33.0-0"
keywords: [autoscaler, scheduler, openshift, cluster-api]
