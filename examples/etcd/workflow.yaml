apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata:
  name: etcd
spec:
  defines:
    group: examples.reckon.dev
    version: v1
    kind: Etcd
    description: An etcd cluster that changes one member at a time, with snapshots and restores.
    spec:
      version: string | required=true pattern="^3[.]([6-9]|[1-9][0-9])[.][0-9]+$" description="A release of the official image, from 3.6 on, such as 3.6.17"
      size: integer | default=3 enum="1,3,5,7" description="How many members. An even number would survive no more failures than one fewer"
      restart: string | default="" description="Any text. Change it to restart the members"
      electionMilliseconds: integer | default=1000 minimum=500 maximum=50000 description="How long members wait for a silent leader"
      storage: string | default="8Gi" immutable=true description="The first size of each volume. To grow one, edit its claim"
      snapshotSchedule: string | default="0 3 * * *" description="A cron schedule in UTC; empty for none"
      snapshotsKept: integer | default=7 minimum=1 maximum=20 description="How many snapshots of each kind are kept"
    status:
      endpoint: http://${host}:2379
      version: ${previous.spec.version}
      # From whichever step saw the volume last.
      snapshots: >-
        ${[?outputs.?snapshot.?save, ?outputs.?deploy.?save, ?outputs.?restore.?save]
        .filter(seen, seen != null && has(seen.at)).sortBy(seen, int(seen.at)).last().?files}
    printerColumns:
      - {name: Size, jsonPath: .spec.size, type: integer}
      - {name: Version, jsonPath: .status.version}

  let:
    name: ${self.metadata.name}
    host: ${name}.${self.metadata.namespace}.svc
    domain: ${name}-peers.${self.metadata.namespace}.svc
    labels: {app.kubernetes.io/name: etcd, app.kubernetes.io/instance: "${name}"}
    image: gcr.io/etcd-development/etcd:v${self.spec.version}
    # By ordinal: each member's peer URL, and its entry in --initial-cluster.
    urls: ${lists.range(7).map(n, "http://%s-%d.%s:2380".format([name, n, domain]))}
    entries: ${urls.transformList(n, url, "%s-%d=%s".format([name, n, url]))}
    # The members as etcd listed them when this change began. It goes by these, since the last one may have stopped halfway.
    listed: >-
      ${outputs.deploy.list.body.?members.orValue([])
      .map(m, {"id": m.ID, "name": m.?name.orValue(m.ID), "ordinal": dyn(urls.indexOf(m.peerURLs[0])), "votes": dyn(!has(m.isLearner))})}
    voters: ${math.greatest([1] + listed.filter(m, m.votes).map(m, int(m.ordinal) + 1))}

  files:
    # The image of etcd has no shell, so busybox names the new snapshot, removes old ones and lists the rest.
    keep.sh: |
      cd /snapshots
      mv new "$1-$(date -u +%Y%m%d-%H%M%S).db"
      # Only a routine snapshot removes any, so a restore cannot lose the one that it is about to load.
      [ "$1" != routine ] || for kind in routine before-deploy before-restore before-delete; do
        ls -r | grep -E "^$kind-[0-9]{8}-[0-9]{6}[.]db$" | tail -n "+$(($2 + 1))" | xargs rm -f
      done
      sync .
      files=$(ls -t | grep -E '^[a-z0-9-]{1,40}[.]db$' | head -n 80 | sed 's/.*/"&"/; $!s/$/,/')
      printf '{"at": %s, "files": [%s]}' "$(date +%s)" "$files" >/dev/termination-log

  resources:
    # The StatefulSet finds these by their names. As resources they go with their members, and only after an approval.
    - id: data
      forEach: ${lists.range(self.spec.size)}
      ignore: [spec.resources]
      template:
        apiVersion: v1
        kind: PersistentVolumeClaim
        metadata: {name: "data-${name}-${item}"}
        spec: &claim
          accessModes: [ReadWriteOnce]
          resources: {requests: {storage: "${self.spec.storage}"}}

    - id: snapshots
      deletion: Retain
      adopt: Retained
      ignore: [spec.resources]
      template:
        apiVersion: v1
        kind: PersistentVolumeClaim
        metadata: {name: "${name}-snapshots"}
        spec: *claim

    # Only a member with an empty volume heeds these. It cannot start unless a step has named it here.
    - id: joining
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: "${name}-joining"}
        data: {ETCD_INITIAL_CLUSTER_STATE: existing, ETCD_INITIAL_CLUSTER_TOKEN: "${self.metadata.uid}"}

    - id: clients
      template:
        apiVersion: v1
        kind: Service
        metadata: {name: "${name}"}
        spec: {selector: "${labels}", ports: [{name: client, port: 2379}]}

    - id: peers
      template:
        apiVersion: v1
        kind: Service
        metadata: {name: "${name}-peers"}
        spec: {selector: "${labels}", clusterIP: None, publishNotReadyAddresses: true, ports: [{name: peer, port: 2380}]}

    - id: budget
      template:
        apiVersion: policy/v1
        kind: PodDisruptionBudget
        metadata: {name: "${name}"}
        spec: {selector: {matchLabels: "${labels}"}, maxUnavailable: 1}

    - id: members
      after: [data, joining, peers]
      template:
        apiVersion: apps/v1
        kind: StatefulSet
        metadata: {name: "${name}"}
        spec:
          replicas: ${self.spec.size}
          serviceName: ${name}-peers
          podManagementPolicy: Parallel
          updateStrategy: {type: OnDelete}
          selector: {matchLabels: "${labels}"}
          volumeClaimTemplates: [{metadata: {name: data}, spec: *claim}]
          template:
            metadata:
              labels: ${labels}
              annotations: {examples.reckon.dev/restart: "${self.spec.restart}"}
            spec:
              <<: &pod
                automountServiceAccountToken: false
                # etcd would take the variables of a Service named etcd-... for its settings.
                enableServiceLinks: false
                securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
              topologySpreadConstraints:
                - {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: "${labels}"}}
              containers:
                - <<: &etcd
                    name: etcd
                    image: ${image}
                    securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
                  command:
                    - etcd
                    - --name=$(POD)
                    - --data-dir=/data/etcd
                    - --listen-client-urls=http://0.0.0.0:2379
                    - --listen-peer-urls=http://0.0.0.0:2380
                    - --advertise-client-urls=http://$(POD).${domain}:2379
                    - --initial-advertise-peer-urls=http://$(POD).${domain}:2380
                    - --election-timeout=${self.spec.electionMilliseconds}
                    - --heartbeat-interval=${self.spec.electionMilliseconds / 10}
                    - --auto-compaction-retention=1h
                  env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
                  envFrom: [{configMapRef: {name: "${name}-joining"}}]
                  # A member is ready if it votes and reaches a quorum.
                  readinessProbe: {httpGet: {path: /readyz, port: 2379}, periodSeconds: 5, timeoutSeconds: 5}
                  terminationMessagePolicy: FallbackToLogsOnError
                  resources: {requests: {cpu: 100m, memory: 256Mi}}
                  volumeMounts: [&dataMount {name: data, mountPath: /data}]

  plans:
    - name: deploy
      description: Brings the members to the size, version and settings of the spec, one at a time.
      steps:
        - name: confirm
          when: ${previous != null && !(semver(self.spec.version).minor() - semver(previous.spec.version).minor() in [0, 1])}
          approve:
            message: etcd goes up one minor version at a time, and down only after `etcdctl downgrade enable`. Go from ${previous.spec.version} to ${self.spec.version}?
        - name: image
          when: ${previous == null || previous.spec.version != self.spec.version}
          timeout: 10m
          job: {template: {spec: {<<: *pod, containers: [{<<: *etcd, command: [etcd, --version]}]}}}
        - name: save
          when: ${previous != null && previous.spec.version != self.spec.version}
          <<: &save
            timeout: 30m
            job:
              template:
                spec:
                  <<: *pod
                  initContainers:
                    - <<: *etcd
                      command: [etcdctl, "--endpoints=http://${host}:2379", --dial-timeout=30s, snapshot, save, /snapshots/new]
                      volumeMounts: [&snapshotsMount {name: snapshots, mountPath: /snapshots}]
                  containers:
                    - <<: [&busybox {name: files, image: "busybox:1"}, *etcd]
                      command: [sh, -ec, '${files["keep.sh"]}', sh, '${run.plan == "snapshot" ? "routine" : "before-" + run.plan}', "${string(self.spec.snapshotsKept)}"]
                      volumeMounts: [*snapshotsMount]
                  volumes: [&snapshotsVolume {name: snapshots, persistentVolumeClaim: {claimName: "${name}-snapshots"}}]
        - {name: prepare, apply: [data, snapshots, clients, peers, budget]}
        - name: seed
          when: ${previous == null}
          apply: [joining]
          with: {data: {ETCD_INITIAL_CLUSTER_STATE: new, ETCD_INITIAL_CLUSTER: "${entries[0]}"}}
        - {name: first, once: true, apply: [members], with: {spec: {replicas: 1}}}
        - name: list
          http: &list {url: "http://${host}:2379/v3/cluster/member/list", body: {linearizable: true}}
        - {name: voters, apply: [members], with: {spec: {replicas: "${voters}"}}}
        - name: leave
          forEach: ${listed.filter(m, m.ordinal >= self.spec.size).sortBy(m, -int(m.ordinal))}
          steps:
            - name: remove
              http:
                url: http://${host}:2379/v3/cluster/member/remove
                body: {ID: "${item.id}"}
                until: ${response.status in [200, 404]}
            - {name: stop, apply: [members], with: {spec: {replicas: "${math.least(item.ordinal, voters)}"}}}
        - name: join
          forEach: ${lists.range(self.spec.size).filter(n, n >= voters)}
          steps:
            # A member that has been removed cannot come back with its old data.
            - name: clear
              when: ${previous != null && !listed.exists(m, m.ordinal == item)}
              timeout: 10m
              job:
                template:
                  spec:
                    <<: *pod
                    containers: [{<<: [*busybox, *etcd], command: [rm, -rf, /data/etcd], volumeMounts: [*dataMount]}]
                    volumes: [{name: data, persistentVolumeClaim: {claimName: "data-${name}-${item}"}}]
            - &add
              name: add
              http:
                url: http://${host}:2379/v3/cluster/member/add
                body: {peerURLs: ["${urls[item]}"], isLearner: true}
                until: ${response.status == 200 || response.body.message.contains("already exist")}
            - &find {name: find, http: *list}
            - &invite {name: invite, apply: [joining], with: {data: {ETCD_INITIAL_CLUSTER: '${entries.slice(0, item + 1).join(",")}'}}}
            - &start {name: start, apply: [members], with: {spec: {replicas: "${item + 1}"}}}
            # Beside start, since a learner is not ready. etcd refuses until it has caught up.
            - name: promote
              after: [invite]
              http:
                <<: &promote
                  url: http://${host}:2379/v3/cluster/member/promote
                  until: ${response.status == 200 || response.body.message.endsWith("can only promote a learner member")}
                body: {ID: "${outputs.deploy.join.find.body.?members.orValue([]).filter(m, urls[item] in m.peerURLs)[?0].?ID}"}
        - &settle {name: settle, apply: [joining, members]}
        - name: status
          http: {url: "http://${host}:2379/v3/maintenance/status", body: {}}
        - name: roll
          forEach: >-
            ${pods(members).filter(p, !p.updated)
            .sortBy(p, listed.exists(m, m.ordinal == p.ordinal && m.id == outputs.deploy.status.body.?leader.orValue("")))}
          steps:
            - {name: check, retries: 5, exec: {pod: "${item.name}", command: [etcdctl, endpoint, health, --cluster, --dial-timeout=30s, --command-timeout=30s]}}
            - {name: restart, evict: {pod: "${item.name}"}}

    - name: snapshot
      description: Saves a snapshot, and removes the oldest.
      schedule: ${self.spec.snapshotSchedule}
      steps: [{name: save, retries: 2, <<: *save}]

    - name: restore
      description: Replaces all the data with a snapshot.
      args:
        file: string | required=true pattern="^[a-z0-9-]+[.]db$" description="One of status.snapshots"
      steps:
        # A trial, so that a missing or damaged file is found while the members run.
        - name: check
          timeout: 30m
          job:
            template:
              spec:
                <<: *pod
                containers: &load
                  - <<: *etcd
                    # The higher revision makes every watcher list again.
                    command: [etcdutl, snapshot, restore, "/snapshots/${run.args.file}", --data-dir=/data/etcd, --bump-revision=1000000000, --mark-compacted,
                      "--name=${name}-0", "--initial-cluster=${entries[0]}", "--initial-advertise-peer-urls=${urls[0]}", "--initial-cluster-token=${self.metadata.uid}-${run.number}"]
                    volumeMounts: [*snapshotsMount, *dataMount]
                volumes: [*snapshotsVolume, {name: data, emptyDir: {}}]
        - {name: save, <<: *save}
        - {name: stop, apply: [members], with: {spec: {replicas: 0}}}
        - {name: discard, delete: [data]}
        - {name: prepare, apply: [data, joining]}
        - name: load
          timeout: 30m
          job: {template: {spec: {<<: *pod, containers: *load, volumes: [*snapshotsVolume, {name: data, persistentVolumeClaim: {claimName: "data-${name}-0"}}]}}}
        - {name: first, apply: [members], with: {spec: {replicas: 1}}}
        - name: join
          forEach: ${lists.range(self.spec.size).filter(n, n > 0)}
          steps:
            - *add
            - *find
            - *invite
            - *start
            - name: promote
              after: [invite]
              http:
                <<: *promote
                body: {ID: "${outputs.restore.join.find.body.?members.orValue([]).filter(m, urls[item] in m.peerURLs)[?0].?ID}"}
        - *settle

    - name: delete
      steps: [{name: save, when: "${previous != null}", <<: *save}]
