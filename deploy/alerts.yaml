# Prometheus rules for one installation. With several, add their label to each "by".
groups:
  - name: reckon
    rules:
      - alert: ReckonDown
        expr: absent(reckon_ready == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No Reckon worker is ready
          description: Nothing is deployed, repaired or torn down. A worker's /readyz says why.

      - alert: ReckonWorkerNotReady
        expr: reckon_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Reckon worker {{ $labels.instance }} is not ready
          description: Its /readyz says why. If it cannot reach NATS or the API server while the other workers can, they have its share.

      - alert: ReckonAgentNotReady
        expr: max by (target) (reckon_agent_ready) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No agent of target {{ $labels.target }} is ready
          description: Nothing is deployed, repaired or torn down in that cluster. An agent's /readyz says why.

      - alert: ReckonBucketsUnbalanced
        expr: sum(reckon_buckets) != 256
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Reckon's workers hold {{ $value }} buckets between them, not 256
          description: With fewer, some instances are not served or a worker is not scraped. With more, workers cannot hear each other.

      - alert: ReckonStreamNearlyFull
        expr: max by (stream) (reckon_stream_bytes / reckon_stream_limit_bytes) > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Stream {{ $labels.stream }} is at {{ $value | humanizePercentage }} of its limit
          description: A full stream stops all work. Raise the limit, or lower --keep-runs, --keep-ended or --keep-ended-for.

      - alert: ReckonInstancesStalled
        expr: sum by (workflow) (reckon_instances{state="Stalled"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} instances of workflow {{ $labels.workflow }} are stalled"
          description: They will not go on by themselves. Find them with `reckon list -A`, and ask `reckon why`.

      - alert: ReckonInstancesDegraded
        expr: sum by (workflow) (reckon_instances{state="Degraded"} or reckon_instances_needing_attention{reason="NotReady"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} instances of workflow {{ $labels.workflow }} are unwell"
          description: They were deployed, and an object has since stopped being ready. Find them with `reckon list -A`, and ask `reckon why`.

      - alert: ReckonPlanFailed
        expr: sum by (workflow) (reckon_instances_needing_attention{reason="RunFailed"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} instances of workflow {{ $labels.workflow }} have a backup or other plan that failed"
          description: They may still be Ready. Find them with `reckon list -A`, and ask `reckon why`.

      - alert: ReckonRunBlocked
        expr: sum by (workflow) (reckon_instances_needing_attention{reason="RunBlocked"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} instances of workflow {{ $labels.workflow }} have a backup or other plan that cannot go on"
          description: Its Job cannot start, or it lacks a permission or something else that needs a person. Find them with `reckon list -A`, and ask `reckon why`.

      - alert: ReckonApprovalWaiting
        expr: sum by (workflow) (reckon_instances_needing_attention{reason="Approval"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} instances of workflow {{ $labels.workflow }} wait for approval"
          description: Find them with `reckon list -A`, then `reckon approve` or `reckon reject`.

      - alert: ReckonRolloutHalted
        expr: max by (workflow) (reckon_rollout_state{state=~"Halted|Rejected"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The rollout of workflow {{ $labels.workflow }} is halted
          description: An instance failed on the new revision, or a wave was rejected, and no more are given it. Ask `reckon why workflow/{{ $labels.workflow }}`.

      - alert: ReckonRolloutApprovalWaiting
        expr: max by (workflow) (reckon_rollout_state{state="Approval"}) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The rollout of workflow {{ $labels.workflow }} waits for approval
          description: See `reckon status workflow/{{ $labels.workflow }}`, then `reckon approve` or `reckon reject`.

      - alert: ReckonScheduleInvalid
        expr: sum by (workflow) (reckon_instances_needing_attention{reason="InvalidSchedule"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} instances of workflow {{ $labels.workflow }} have a schedule that cannot be used"
          description: The plan never runs by itself. Find them with `reckon list -A`, and ask `reckon why`.

      - alert: ReckonStatusFailing
        expr: sum by (workflow) (reckon_instances_needing_attention{reason="StatusFailed"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} instances of workflow {{ $labels.workflow }} have a status that is not written in full"
          description: A field's expression fails, the fields are too large, or the API server refuses them. Ask `reckon why`.

      - alert: ReckonNotifyFailing
        expr: sum by (workflow) (reckon_instances_needing_attention{reason="NotifyFailed"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} instances of workflow {{ $labels.workflow }} have a notice that cannot be sent"
          description: The receiver is down or refuses it, or its Secret is missing. Find them with `reckon list -A`, and ask `reckon why`.

      - alert: ReckonRunsFailing
        expr: |
          sum by (workflow, plan) (increase(reckon_runs_total{outcome="failed"}[1h]))
            / sum by (workflow, plan) (increase(reckon_runs_total[1h])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Plan {{ $labels.plan }} of workflow {{ $labels.workflow }} fails in {{ $value | humanizePercentage }} of its runs
          description: This counts runs that were later retried or made good, too.

      - alert: ReckonWatchFailing
        expr: sum(reckon_failing_watches) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Reckon cannot watch {{ $value }} kinds
          description: Changes to them go unseen. The log names each, and a missing permission shows in the Workflow's status.

      - alert: ReckonBridgeSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(reckon_bridge_lag_seconds_bucket[10m]))) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Storing an observation takes over a second
          description: JetStream's disks or the network to it are slow.

      - alert: ReckonBacklog
        expr: min_over_time(reckon_queued_tasks[15m]) > 100
        labels: {severity: warning}
        annotations:
          summary: Reckon worker {{ $labels.instance }} is not keeping up
          description: Raise --concurrency or add workers, unless the API server is the limit.

      - alert: ReckonWorkersCompeting
        expr: sum(rate(reckon_append_conflicts_total[10m])) + sum(rate(reckon_stale_commands_total[10m])) > 1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: Reckon's workers keep working on the same instances
          description: This wastes effort and harms nothing. Look for a worker that restarts, pauses or loses NATS.
