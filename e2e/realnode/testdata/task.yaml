apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata:
  name: task
spec:
  defines:
    group: examples.reckon.dev
    version: v1
    kind: Task
    spec:
      step: string | default=once description="Which step of deploy runs"
      script: string | default="true"
      image: string | default="busybox:1"
      secret: string | default=login
      os: string | default=linux
      privileged: boolean | default=false
  resources:
    - id: result
      when: ${self.spec.step == "output"}
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: "${self.metadata.name}"}
        data: {output: "${json.marshal(outputs.deploy.output)}"}
  plans:
    - name: deploy
      steps:
        - name: once
          when: ${self.spec.step == "once"}
          once: true
          job: &job
            template:
              spec: &pod
                nodeSelector: {kubernetes.io/os: "${self.spec.os}"}
                terminationGracePeriodSeconds: 15
                securityContext: {runAsNonRoot: true, runAsUser: 999, seccompProfile: {type: RuntimeDefault}}
                containers:
                  - name: task
                    image: ${self.spec.image}
                    command: [sh, -c, "${self.spec.script}"]
                    env:
                      - name: PASSWORD
                        valueFrom: {secretKeyRef: {name: "${self.spec.secret}", key: password}}
                    terminationMessagePolicy: FallbackToLogsOnError
                    securityContext:
                      allowPrivilegeEscalation: ${self.spec.privileged}
                      capabilities: {drop: [ALL]}
        - name: brief
          when: ${self.spec.step == "brief"}
          timeout: 1m
          job: *job
        - name: output
          when: ${self.spec.step == "output"}
          job: *job
        - name: restarting
          when: ${self.spec.step == "restarting"}
          job:
            backoffLimit: 2
            template:
              spec: {<<: *pod, restartPolicy: OnFailure}
        - name: indexed
          when: ${self.spec.step == "indexed"}
          job: &pair
            <<: *job
            completionMode: Indexed
            completions: 2
            parallelism: 2
    - name: pair
      onFailure: [tidy]
      steps:
        - name: pair
          job: {<<: *pair, backoffLimit: 0}
    - name: tidy
      steps:
        - {name: tidy, approve: {}}
