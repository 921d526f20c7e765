apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: ring}
spec:
  defines:
    group: example.com
    version: v1
    kind: Ring
    spec:
      size: integer | default=3 minimum=1 maximum=5
      image: string | default="ring:1"
  resources:
    - id: servers
      template:
        apiVersion: apps/v1
        kind: StatefulSet
        metadata: {name: "${self.metadata.name}"}
        spec:
          replicas: ${self.spec.size}
          updateStrategy: {type: OnDelete}
          selector: {matchLabels: {ring: "${self.metadata.name}"}}
          template:
            metadata: {labels: {ring: "${self.metadata.name}"}}
            spec: {containers: [{name: main, image: "${self.spec.image}"}]}
  plans:
    - name: grow
      onChange: [spec.size]
      steps:
        # Someone may have deleted the StatefulSet, and the steps below need a member to ask.
        - {name: first, when: "${size(pods(servers)) == 0}", apply: [servers], with: {spec: {replicas: 1}}}
        - name: member
          forEach: ${lists.range(self.spec.size).filter(n, n >= size(pods(servers)))}
          steps:
            - {name: add, exec: {pod: "${self.metadata.name}-0", command: [add, "${item}"]}}
            - {name: start, apply: [servers], with: {spec: {replicas: "${item + 1}"}}}
            - {name: promote, exec: {pod: "${self.metadata.name}-0", command: [promote, "${outputs.grow.member.add.id}"]}}
    - name: upgrade
      onChange: [spec.image]
      steps:
        - {name: apply, apply: [servers]}
        - {name: leader, exec: {pod: "${pods(servers)[0].name}", command: [leader]}}
        - name: member
          forEach: ${pods(servers).filter(p, !p.updated).sortBy(p, p.name == outputs.upgrade.leader)}
          steps:
            - {name: drain, retries: 1, exec: {pod: "${item.name}", command: [drain]}}
            - {name: restart, evict: {pod: "${item.name}"}}
---
apiVersion: example.com/v1
kind: Ring
metadata: {name: a}
