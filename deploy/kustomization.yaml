# Set the images and the bucket, make the Secret that docs/deployment.md describes, then: kubectl apply -k deploy
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: millrace
resources: [redis.yaml, coordinator.yaml, workers.yaml]
images:
  - { name: millrace-coordinator, newName: registry.example.com/millrace-coordinator, newTag: 0.1.0 }
  - { name: millrace-worker, newName: registry.example.com/millrace-worker, newTag: 0.1.0 }
configMapGenerator:
  - name: millrace
    literals:
      - MILLRACE_ALLOW=s3://my-bucket
      - MILLRACE_SCRATCH=s3://my-bucket/scratch
      - AWS_REGION=us-east-1
