apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: notebook}
spec:
  defines:
    group: examples.reckon.dev
    version: v1
    kind: Notebook
    spec:
      title: string | default=Notes
      image: string | default="busybox:1"
  resources:
    - id: app
      adopt: Unowned # takes over a Helm release that has the instance's name
      timeout: 2m
      chart:
        repository: ./charts # for a cluster, oci://... or https://...
        name: notes
        version: 1.0.0
        values: {title: "${self.spec.title}", image: "${self.spec.image}"}
  plans:
    - name: upgrade
      onChange: [app]
      onFailure: [rollback]
      steps:
        - name: backup
          forEach: ${pods(app)}
          exec: {pod: "${item.name}", command: [sh, -c, "tar czf /backups/$(date +%s).tgz -C /data ."]}
        - {name: roll, apply: [app]}
