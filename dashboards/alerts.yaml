# Prometheus alert rules. Each has an entry of the same name in docs/runbook.md.
groups:
  - name: poolport
    rules:
      # The gauge also covers a repair that never ends, and the counters an agent that keeps restarting.
      - alert: PoolportSyncFailing
        expr: |
          poolport_sync_failing == 1 or (
            sum without (kind, result) (increase(poolport_syncs_total{result="failure"}[5m])) > 0
            unless sum without (kind, result) (increase(poolport_syncs_total{result="success"}[5m])) > 0
          )
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot program nftables, so its ports no longer follow the cluster."
          runbook: docs/runbook.md#poolportsyncfailing

      # A sync that never ends counts as neither a success nor a failure.
      - alert: PoolportSyncLagging
        expr: poolport_sync_lag_seconds > 30 unless poolport_sync_failing == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "A change has not reached the kernel on {{ $labels.instance }}, though no sync has failed."
          runbook: docs/runbook.md#poolportsynclagging

      # Edge links come and go, so this waits before it speaks.
      - alert: PoolportAgentDown
        expr: up{job="poolport"} == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The agent on {{ $labels.instance }} does not answer."
          runbook: docs/runbook.md#poolportagentdown

      - alert: PoolportOffline
        expr: poolport_offline == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot read the cluster, and serves what it last knew."
          runbook: docs/runbook.md#poolportoffline

      - alert: PoolportSlowSyncs
        expr: histogram_quantile(0.9, rate(poolport_event_to_kernel_seconds_bucket[10m])) > 2
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Changes take more than 2 s to reach the kernel on {{ $labels.instance }}."
          runbook: docs/runbook.md#poolportslowsyncs

      - alert: PoolportRepeatedDrift
        expr: sum without (kind) (increase(poolport_drift_total[1h])) > 3
        labels:
          severity: warning
        annotations:
          summary: "Something on {{ $labels.instance }} keeps changing poolport's rules."
          runbook: docs/runbook.md#poolportrepeateddrift

      - alert: PoolportConntrackFailing
        expr: |
          sum without (result) (increase(poolport_conntrack_sweeps_total{result="failure"}[10m])) > 0
          unless sum without (result) (increase(poolport_conntrack_sweeps_total{result="success"}[10m])) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot clear old flows, so UDP clients may be stuck on an old answer."
          runbook: docs/runbook.md#poolportconntrackfailing

      # Writes are rare, hence the long window.
      - alert: PoolportSnapshotNotSaved
        expr: |
          sum without (result) (increase(poolport_snapshot_writes_total{result="failure"}[1h])) > 0
          unless sum without (result) (increase(poolport_snapshot_writes_total{result="success"}[1h])) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot save its snapshot, so an offline reboot would bring back old decisions."
          runbook: docs/runbook.md#poolportsnapshotnotsaved

      - alert: PoolportPublishingFailing
        expr: |
          sum without (kind, result) (increase(poolport_api_writes_total{kind="published", result="failure"}[10m])) > 0
          unless poolport_offline == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot tell pods which ports they were given."
          runbook: docs/runbook.md#poolportpublishingfailing

      - alert: PoolportCannotReport
        expr: poolport_report_failing == 1 unless poolport_offline == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot write its PortReport, so nobody can confirm what it exposes."
          runbook: docs/runbook.md#poolportcannotreport

      - alert: PoolportPublishRangeFull
        expr: poolport_refused_claims{reason="range_full"} > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has no free port left to publish."
          runbook: docs/runbook.md#poolportpublishrangefull

      # Every node of a pool sees the same clash, so this fires once per pool.
      - alert: PoolportClaimRefused
        expr: |
          max by (pool, reason) (
            poolport_refused_claims{reason=~"clash|protected|listener"}
            * on (job, instance) group_left (pool) poolport_node_info
          ) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: 'A Service or pod did not get its port in pool "{{ $labels.pool }}" ({{ $labels.reason }}).'
          runbook: docs/runbook.md#poolportclaimrefused

      - alert: PoolportInvalidAnnotation
        expr: max(poolport_annotation_problems{severity="error"}) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A Service or pod has an annotation that poolport cannot read.
          runbook: docs/runbook.md#poolportinvalidannotation

      - alert: PoolportInvalidPolicy
        expr: max(poolport_policy_problems) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Part of a PortPolicy cannot be read, and allows nothing.
          runbook: docs/runbook.md#poolportinvalidpolicy

      - alert: PoolportFallenBack
        expr: |
          max by (pool) (
            poolport_services_fallen_back
            * on (job, instance) group_left (pool) poolport_node_info
          ) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: 'A Service in pool "{{ $labels.pool }}" is served by a fallback tier.'
          runbook: docs/runbook.md#poolportfallenback

      - alert: PoolportNoBackends
        expr: |
          max by (pool) (
            poolport_services_without_backends
            * on (job, instance) group_left (pool) poolport_node_info
          ) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: 'A Service has no backend for pool "{{ $labels.pool }}", and refuses its clients there.'
          runbook: docs/runbook.md#poolportnobackends

      - alert: PoolportNotEnforcing
        expr: count by (pool, mode) (poolport_node_info{mode!="enforce"})
        for: 1d
        labels:
          severity: info
        annotations:
          summary: 'Pool "{{ $labels.pool }}" has had nodes in mode {{ $labels.mode }} for a day. They close no port.'
          runbook: docs/runbook.md#poolportnotenforcing
