apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata:
  name: postgres
spec:
  defines:
    group: examples.reckon.dev
    version: v1
    kind: Postgres
    plural: postgreses
    shortNames: [pg]
    description: One PostgreSQL server, with backups, restores and approved upgrades.
    spec:
      version: string | required=true pattern="^(1[5-9]|[2-9][0-9])[.][0-9]+$" description="A release of the official image, from 15 on, such as 17.6"
      memory: string | default="512Mi"
      storage: string | default="10Gi" immutable=true description="The first size of each volume. To grow one, edit its claim"
      backupSchedule: string | default="0 3 * * *" description="A cron schedule in UTC; empty for none"
      backupDays: integer | default=14 minimum=1 description="How long backups are kept. The newest of each kind stays"
    status:
      host: ${service.metadata.name}.${service.metadata.namespace}.svc
      version: ${previous.spec.version}
      lastBackup: ${outputs.backup.dump.file}
      # From whichever step saw the volume last.
      backups: >-
        ${[?outputs.?deploy.?init, ?outputs.?upgrade.?dump, ?outputs.?backup.?dump, ?outputs.?list.?list]
        .filter(seen, seen != null && has(seen.at)).sortBy(seen, int(seen.at)).last().?backups}
    printerColumns:
      - {name: Version, jsonPath: .status.version}
      - {name: Last backup, jsonPath: .status.lastBackup}

  resources:
    # The passwords and volumes outlive the instance, and one of the same name takes them over.
    - id: credentials
      deletion: Retain
      adopt: Retained
      template:
        apiVersion: v1
        kind: Secret
        metadata:
          name: ${self.metadata.name}-credentials
        stringData:
          username: app
          database: app
          password: ${randomSecret(32)}
          superuser-password: ${randomSecret(32)}

    - id: data
      deletion: Retain
      adopt: Retained
      ignore: [spec.resources]
      template:
        apiVersion: v1
        kind: PersistentVolumeClaim
        metadata:
          name: ${self.metadata.name}-data
        spec: &claim
          accessModes: [ReadWriteOnce]
          resources:
            requests:
              storage: ${self.spec.storage}

    - id: backups
      deletion: Retain
      adopt: Retained
      ignore: [spec.resources]
      template:
        apiVersion: v1
        kind: PersistentVolumeClaim
        metadata:
          name: ${self.metadata.name}-backups
        spec: *claim

    - id: scripts
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: ${self.metadata.name}-scripts
        data:
          pg_hba.conf: |
            local all all     trust
            host  all all all scram-sha-256
          pg.sh: |
            set -euo pipefail
            shopt -s nullglob
            scripts=$(dirname "$0")
            root=$(dirname "$scripts")
            data=$root/data
            backups=$root/backups
            # Each major version has its own directory, so a failed upgrade leaves the old one as it was.
            major=$(postgres --version | sed -E 's/^[^0-9]*([0-9]+).*/\1/')
            cluster=$data/$major
            export PGUSER=postgres

            fail() { echo "$*" >&2; exit 1; }

            # A container's first process ignores a signal that it has no trap for, and bash puts a trap off
            # until its command has ended. So whatever can take long runs in the background, as a process group.
            trap 'exit 1' INT TERM
            stoppable() {
              set -m
              (trap tidy EXIT; "$@") &
              set +m
              trap 'kill -- -$! || true; wait $! || true; exit 1' INT TERM
              wait $!
              trap 'exit 1' INT TERM
            }
            private='' unfinished=''
            tidy() {
              [ -z "$private" ] || stop || true
              [ -z "$unfinished" ] || rm -rf "$unfinished"
            }

            # A ReadWriteOnce volume can be mounted by several pods of one node.
            lock() { exec 9>"$data/lock"; stoppable flock 9; }

            # Runs a server on a directory, for this script alone. It logs no statement, since one may hold a password.
            start() {
              private=$1
              PGHOST=$(mktemp -d)
              export PGHOST
              chmod 700 "$private"
              pg_ctl start --pgdata "$private" --wait --timeout 3600 --options "-c listen_addresses= \
                -c unix_socket_directories=$PGHOST -c hba_file=$scripts/pg_hba.conf -c log_statement=none -c log_min_error_statement=panic"
            }
            stop() { pg_ctl stop --pgdata "$private" --mode fast --timeout 3600 --silent && private=''; }
            sql() { psql --no-psqlrc --quiet --set ON_ERROR_STOP=1 --output /dev/null; }

            set_passwords() {
              sql <<'SQL'
            \getenv superuser SUPERUSER_PASSWORD
            \getenv app APP_PASSWORD
            ALTER ROLE postgres PASSWORD :'superuser';
            SELECT format('ALTER ROLE app PASSWORD %L', :'app') FROM pg_roles WHERE rolname = 'app' \gexec
            SQL
              echo "$SECRET_UID" >"$private/secret-uid"
            }
            take_new_secret() { start "$cluster"; set_passwords; stop; }

            # Makes a cluster beside the one in use, from the SQL that a command prints.
            build() {
              unfinished=$data/loading
              rm -rf "$data/loading" "$data/loaded"
              initdb --pgdata "$data/loading" --username postgres --encoding UTF8 --auth trust --no-instructions
              start "$data/loading"
              "$@" | sql
              set_passwords
              vacuumdb --all --analyze-only --quiet
              stop
              mv "$data/loading" "$data/loaded"
            }

            # Puts that cluster in use. The one that it replaces may be the only copy of its rows, and is never deleted.
            swap() {
              [ -d "$data/loaded" ] || fail "nothing is loaded; run the plan again from its start"
              [ ! -d "$cluster" ] || mv -T "$cluster" "$(mktemp -d "$cluster.replaced-$(now)-XXX")"
              mv -T "$data/loaded" "$cluster"
              sync "$data"
            }

            initialise() {
              if [ -s "$data/version" ]; then
                held=$(<"$data/version")
                [ "$held" = "$major" ] || fail "the volume holds PostgreSQL $held; set spec.version to that, then upgrade"
              elif [ ! -d "$cluster" ]; then
                stoppable build echo 'CREATE ROLE app LOGIN; CREATE DATABASE app OWNER app;'
                swap
              fi
            }

            now() { date -u +%Y%m%d-%H%M%S; }

            # Removes a folder's expired dumps, but for the newest of each kind.
            prune() {
              for kind in routine before-upgrade last; do
                dumps=("$1/$kind"-????????-??????.sql.gz)
                [ "$${#dumps[@]}" -lt 2 ] || find "$${dumps[@]:0:$${#dumps[@]}-1}" -mmin "+$((BACKUP_DAYS * 24 * 60))" -delete
              done
            }

            # Dumps the server to a folder as $file, and returns 1 if the folder cannot take it.
            write_dump() {
              unfinished=$1/partial
              pg_dumpall | gzip >"$unfinished"
              codes=("$${PIPESTATUS[@]}")
              if [ "$${codes[1]}" = 0 ]; then
                [ "$${codes[0]}" = 0 ] || fail "pg_dumpall failed"
                sync "$unfinished" && mv "$unfinished" "$1/$file" && sync "$1" && return
              fi
              rm -f "$unfinished"
              return 1
            }

            # Expired dumps go once there is a new one, or sooner if it needs their room.
            save() {
              write_dump "$backups" || { prune "$backups"; write_dump "$backups"; } || return 1
              ln -sfn "$file" "$backups/latest.sql.gz" && prune "$backups"
            }

            backup() {
              file=routine-$(now).sql.gz
              save || fail "the backups volume is full; grow its claim, or lower spec.backupDays"
              report "$file"
            }

            # Dumps the stopped server. A full backups volume must not block an upgrade or a deletion, so the data volume stands in.
            dump() {
              file=$1-$(now).sql.gz
              start "$cluster"
              if save; then
                ln -sfn "$backups/$file" "$data/dump"
              else
                write_dump "$data" || fail "both volumes are full; grow their claims"
                ln -sfn "$data/$file" "$data/dump"
                echo "the backups volume is full, so the dump is $data/$file" >&2
              fi
              stop
              prune "$data"
              report "$file"
            }

            # A step's output has room for 4,096 bytes.
            newest() { ls -t "$backups" | sed -nE '/^latest[.]/d; /^[a-z0-9-]{1,60}[.]sql[.]gz$/p' | sed -n "1,$1p"; }
            report() {
              names=$(newest 30 | sed 's/.*/"&"/; $!s/$/,/')
              printf '{"file": "%s", "at": %s, "backups": [%s]}' "$1" "$(date +%s)" "$names" >"$root/result"
            }

            check_file() {
              [ -f "$backups/$1" ] || fail "there is no backup $1; the newest are:" $(newest 5)
              facts=$(gzip -dc "$backups/$1" | sed -nE '/^CREATE ROLE app;$/p; s/^-- Dumped from database version ([0-9]+).*/\1/p') ||
                fail "$1 is damaged"
              [[ $facts =~ app\;.([0-9]+) ]] || fail "$1 is not from pg_dumpall, or lacks the role app"
              [ "$${BASH_REMATCH[1]}" -le "$major" ] || fail "$1 is from PostgreSQL $${BASH_REMATCH[1]}, and $major cannot load it"
            }

            # A dump creates every role, and initdb has made this one already.
            unpack() { gzip -dc <"$1" | sed '0,/^CREATE ROLE postgres;$/{//d}'; }

            case $1 in
            serve)
              lock
              # A node may have failed in the middle of a swap, or of a load.
              [ -d "$cluster" ] || [ ! -d "$data/loaded" ] || swap
              rm -rf "$data/loading" "$data/loaded"
              [ -d "$cluster" ] || initialise
              grep -qsxF "$SECRET_UID" "$cluster/secret-uid" || stoppable take_new_secret
              chmod 700 "$cluster"
              grep -qsxF "$major" "$data/version" || echo "$major" >"$data/version"
              exec postgres -D "$cluster" -c listen_addresses="$2" -c unix_socket_directories="$PGHOST" -c hba_file="$scripts/pg_hba.conf"
              ;;
            init)
              lock
              initialise
              report ''
              ;;
            backup) PGHOST=$2 PGPASSWORD=$SUPERUSER_PASSWORD stoppable backup ;;
            list)
              ls -lht "$backups"
              report ''
              ;;
            check-version) [ "$2" -le "$major" ] || fail "PostgreSQL $major cannot load the data of $2; set spec.version back" ;;
            check-file) stoppable check_file "$2" ;;
            dump)
              lock
              stoppable dump "$2"
              ;;
            load)
              lock
              stoppable build unpack "$backups/$2"
              ;;
            swap)
              lock
              swap
              ;;
            upgrade)
              lock
              stoppable build unpack "$data/dump"
              swap
              ;;
            *) fail "pg.sh cannot $1" ;;
            esac

    - id: service
      template:
        apiVersion: v1
        kind: Service
        metadata:
          name: ${self.metadata.name}
        spec:
          selector: &labels
            app.kubernetes.io/name: postgres
            app.kubernetes.io/instance: ${self.metadata.name}
          ports:
            - {name: postgres, port: 5432}

    - id: server
      after: [data, scripts, service]
      template:
        apiVersion: apps/v1
        kind: StatefulSet
        metadata:
          name: ${self.metadata.name}
        spec:
          replicas: 1
          serviceName: ${self.metadata.name}
          # With the default policy, a pod that never got ready would block its own rollback.
          podManagementPolicy: Parallel
          selector:
            matchLabels: *labels
          template:
            metadata:
              labels: *labels
            spec:
              automountServiceAccountToken: false
              terminationGracePeriodSeconds: 120
              securityContext: &asPostgres
                runAsNonRoot: true
                runAsUser: 999
                runAsGroup: 999
                fsGroup: 999
                fsGroupChangePolicy: OnRootMismatch
                seccompProfile: {type: RuntimeDefault}
              containers:
                - name: postgres
                  image: &image postgres:${self.spec.version}-bookworm
                  command: [bash, /pg/scripts/pg.sh, serve, "*"]
                  env:
                    # For psql in this pod.
                    - {name: PGHOST, value: /tmp}
                    - {name: PGUSER, value: postgres}
                    # A new Secret restarts the server, which then takes its passwords.
                    - &secretUID {name: SECRET_UID, value: "${credentials.metadata.uid}"}
                    - &superuserPassword
                      name: SUPERUSER_PASSWORD
                      valueFrom: {secretKeyRef: {name: "${credentials.metadata.name}", key: superuser-password}}
                    - &appPassword
                      name: APP_PASSWORD
                      valueFrom: {secretKeyRef: {name: "${credentials.metadata.name}", key: password}}
                  ports:
                    - {name: postgres, containerPort: 5432}
                  # There is no liveness probe: it would kill a server in the middle of crash recovery.
                  readinessProbe:
                    exec:
                      command: [pg_isready, --host, 127.0.0.1, --username, postgres]
                    timeoutSeconds: 5
                  terminationMessagePolicy: FallbackToLogsOnError
                  resources: &resources
                    requests: {cpu: 100m, memory: "${self.spec.memory}"}
                    limits: {memory: "${self.spec.memory}"}
                  securityContext: &unprivileged
                    allowPrivilegeEscalation: false
                    capabilities: {drop: [ALL]}
                  volumeMounts:
                    - &scriptsMount {name: scripts, mountPath: /pg/scripts}
                    - &dataMount {name: data, mountPath: /pg/data}
                    - &shmMount {name: shm, mountPath: /dev/shm}
              volumes:
                - &scriptsVolume {name: scripts, configMap: {name: "${self.metadata.name}-scripts"}}
                - &dataVolume {name: data, persistentVolumeClaim: {claimName: "${self.metadata.name}-data"}}
                - &shmVolume {name: shm, emptyDir: {medium: Memory}}

  plans:
    - name: deploy
      steps:
        - name: prepare
          apply: [credentials, data, backups, scripts, service]
        - name: init
          once: true
          timeout: 10m
          # Mounting both volumes has them provisioned in the same zone.
          job:
            backoffLimit: 0
            template:
              spec: &jobPod
                restartPolicy: Never
                automountServiceAccountToken: false
                securityContext: *asPostgres
                containers:
                  - &jobContainer
                    name: postgres
                    image: *image
                    command: [bash, /pg/scripts/pg.sh, init]
                    env:
                      - *secretUID
                      - *superuserPassword
                      - *appPassword
                      - {name: BACKUP_DAYS, value: "${string(self.spec.backupDays)}"}
                    terminationMessagePath: /pg/result
                    terminationMessagePolicy: FallbackToLogsOnError
                    resources: *resources
                    securityContext: *unprivileged
                    volumeMounts:
                      - *scriptsMount
                      - *dataMount
                      - *shmMount
                      - &backupsMount {name: backups, mountPath: /pg/backups}
                volumes:
                  - *scriptsVolume
                  - *dataVolume
                  - *shmVolume
                  - &backupsVolume {name: backups, persistentVolumeClaim: {claimName: "${self.metadata.name}-backups"}}
        - name: start
          apply: [server]

    # A plan of its own, so that a corrected version supersedes it and nobody is asked to approve what cannot work.
    - name: check
      description: Makes sure that the new version has an image, and is no downgrade.
      onChange: [spec.version]
      steps:
        - name: prepare
          apply: [scripts]
        - name: version
          timeout: 10m
          job:
            backoffLimit: 0
            template:
              spec:
                <<: *jobPod
                containers:
                  - <<: *jobContainer
                    command: [bash, /pg/scripts/pg.sh, check-version, "${previous.spec.version.split('.')[0]}"]
                    volumeMounts: [*scriptsMount]
                volumes: [*scriptsVolume]

    - name: upgrade
      description: Stops the server, backs it up, and starts the new version.
      onChange: [spec.version]
      interruptible: false
      onFailure: [rollback]
      steps:
        - name: confirm
          approve:
            message: Stop ${self.metadata.name} to go from PostgreSQL ${previous.spec.version} to ${self.spec.version}?
        # All else comes first, so that nothing can fail once the new server takes writes.
        - name: prepare
          apply: [credentials, data, backups, scripts, service]
        - name: stop
          apply: [server]
          with: {spec: {replicas: 0}}
        - name: dump
          timeout: 6h
          job:
            backoffLimit: 0
            template:
              spec:
                <<: *jobPod
                containers:
                  - <<: *jobContainer
                    image: postgres:${previous.spec.version}-bookworm
                    command: [bash, /pg/scripts/pg.sh, dump, before-upgrade]
        - name: load
          when: ${previous.spec.version.split(".")[0] != self.spec.version.split(".")[0]}
          timeout: 6h
          job:
            backoffLimit: 0
            template:
              spec:
                <<: *jobPod
                containers:
                  - <<: *jobContainer
                    command: [bash, /pg/scripts/pg.sh, upgrade]
        - name: start
          apply: [server]

    - name: backup
      description: Dumps the running server to the backups volume.
      schedule: ${self.spec.backupSchedule}
      steps:
        - name: dump
          retries: 2
          timeout: 6h
          job:
            backoffLimit: 0
            template:
              spec:
                <<: *jobPod
                containers:
                  - <<: *jobContainer
                    command: [bash, /pg/scripts/pg.sh, backup, "${self.metadata.name}"]
                    volumeMounts: [*scriptsMount, *backupsMount]
                volumes: [*scriptsVolume, *backupsVolume]

    - name: list
      description: Lists the backups volume, in status.backups and in the Job's log.
      steps:
        - name: list
          timeout: 10m
          job:
            backoffLimit: 0
            template:
              spec:
                <<: *jobPod
                containers:
                  - <<: *jobContainer
                    command: [bash, /pg/scripts/pg.sh, list]
                    volumeMounts: [*scriptsMount, *backupsMount]
                volumes: [*scriptsVolume, *backupsVolume]

    - name: restore
      description: Replaces all the data with a backup.
      args:
        file: string | required=true pattern="^[a-z0-9-]+[.]sql[.]gz$" description="One of status.backups, or latest.sql.gz"
      onFailure: [start]
      steps:
        - name: check
          timeout: 6h
          job:
            backoffLimit: 0
            template:
              spec:
                <<: *jobPod
                containers:
                  - <<: *jobContainer
                    command: [bash, /pg/scripts/pg.sh, check-file, "${run.args.file}"]
                    volumeMounts: [*scriptsMount, *backupsMount]
                volumes: [*scriptsVolume, *backupsVolume]
        - name: stop
          apply: [server]
          with: {spec: {replicas: 0}}
        - name: load
          timeout: 6h
          job:
            backoffLimit: 0
            template:
              spec:
                <<: *jobPod
                containers:
                  - <<: *jobContainer
                    command: [bash, /pg/scripts/pg.sh, load, "${run.args.file}"]
        # A step of its own, because a cancelled Job runs on until its node hears of it.
        - name: swap
          timeout: 10m
          job:
            backoffLimit: 0
            template:
              spec:
                <<: *jobPod
                containers:
                  - <<: *jobContainer
                    command: [bash, /pg/scripts/pg.sh, swap]
        - name: start
          apply: [server]

    - name: start
      description: Starts the server again after a restore that failed or was cancelled.
      steps:
        - name: start
          apply: [server]

    - name: delete
      steps:
        - name: stop
          delete: [server]
        - name: dump
          when: ${previous != null}
          timeout: 6h
          job:
            backoffLimit: 0
            template:
              spec:
                <<: *jobPod
                containers:
                  - <<: *jobContainer
                    command: [bash, /pg/scripts/pg.sh, dump, last]
