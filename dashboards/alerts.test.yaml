# promtool test rules dashboards/alerts.test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: failing syncs fire, unless some get through
    interval: 1m
    input_series:
      - { series: 'poolport_syncs_total{instance="bad", kind="full", result="failure"}', values: 0+1x30 }
      - { series: 'poolport_syncs_total{instance="bad", kind="full", result="success"}', values: 4x30 }
      - { series: 'poolport_syncs_total{instance="recovers", kind="incremental", result="failure"}', values: 0+1x30 }
      - { series: 'poolport_syncs_total{instance="recovers", kind="full", result="success"}', values: 0+1x30 }
    alert_rule_test:
      - { alertname: PoolportSyncFailing, eval_time: 4m, exp_alerts: [] }
      - alertname: PoolportSyncFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: critical, instance: bad }
            exp_annotations:
              summary: bad cannot program nftables, so its ports no longer follow the cluster.
              runbook: docs/runbook.md#poolportsyncfailing

  - name: a silent agent fires, other jobs do not
    interval: 1m
    input_series:
      - { series: 'up{instance="bad", job="poolport"}', values: 0x30 }
      - { series: 'up{instance="good", job="poolport"}', values: 1x30 }
      - { series: 'up{instance="good", job="kubelet"}', values: 0x30 }
    alert_rule_test:
      - { alertname: PoolportAgentDown, eval_time: 10m, exp_alerts: [] }
      - alertname: PoolportAgentDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad, job: poolport }
            exp_annotations:
              summary: The agent on bad does not answer.
              runbook: docs/runbook.md#poolportagentdown

  - name: a long outage fires, a short one does not
    interval: 1m
    input_series:
      - { series: 'poolport_offline{instance="bad"}', values: 1x30 }
      - { series: 'poolport_offline{instance="recovers"}', values: 1x10 0x20 }
    alert_rule_test:
      - { alertname: PoolportOffline, eval_time: 10m, exp_alerts: [] }
      - alertname: PoolportOffline
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad }
            exp_annotations:
              summary: bad cannot read the cluster, and serves what it last knew.
              runbook: docs/runbook.md#poolportoffline

  - name: a slow node fires, a quick one does not
    interval: 1m
    input_series:
      - { series: 'poolport_event_to_kernel_seconds_bucket{instance="bad", le="1"}', values: 0x30 }
      - { series: 'poolport_event_to_kernel_seconds_bucket{instance="bad", le="5"}', values: 0+5x30 }
      - { series: 'poolport_event_to_kernel_seconds_bucket{instance="bad", le="+Inf"}', values: 0+5x30 }
      - { series: 'poolport_event_to_kernel_seconds_bucket{instance="good", le="1"}', values: 0+5x30 }
      - { series: 'poolport_event_to_kernel_seconds_bucket{instance="good", le="5"}', values: 0+5x30 }
      - { series: 'poolport_event_to_kernel_seconds_bucket{instance="good", le="+Inf"}', values: 0+5x30 }
    alert_rule_test:
      - { alertname: PoolportSlowSyncs, eval_time: 10m, exp_alerts: [] }
      - alertname: PoolportSlowSyncs
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad }
            exp_annotations:
              summary: Changes take more than 2 s to reach the kernel on bad.
              runbook: docs/runbook.md#poolportslowsyncs

  - name: repeated repairs fire, one firewall reload does not
    interval: 1m
    input_series:
      - { series: 'poolport_drift_total{instance="bad", kind="table"}', values: 0x10 1x10 2x10 3x30 }
      - { series: 'poolport_drift_total{instance="bad", kind="chain"}', values: 0x40 2x20 }
      - { series: 'poolport_drift_total{instance="good", kind="table"}', values: 0x10 1x50 }
    alert_rule_test:
      - { alertname: PoolportRepeatedDrift, eval_time: 15m, exp_alerts: [] }
      - alertname: PoolportRepeatedDrift
        eval_time: 60m
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad }
            exp_annotations:
              summary: Something on bad keeps changing poolport's rules.
              runbook: docs/runbook.md#poolportrepeateddrift

  - name: failing sweeps fire, unless some get through
    interval: 1m
    input_series:
      - { series: 'poolport_conntrack_sweeps_total{instance="bad", result="failure"}', values: 0+1x30 }
      - { series: 'poolport_conntrack_sweeps_total{instance="bad", result="success"}', values: 2x30 }
      - { series: 'poolport_conntrack_sweeps_total{instance="recovers", result="failure"}', values: 0+1x30 }
      - { series: 'poolport_conntrack_sweeps_total{instance="recovers", result="success"}', values: 0+1x30 }
    alert_rule_test:
      - { alertname: PoolportConntrackFailing, eval_time: 4m, exp_alerts: [] }
      - alertname: PoolportConntrackFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad }
            exp_annotations:
              summary: bad cannot clear old flows, so UDP clients may be stuck on an old answer.
              runbook: docs/runbook.md#poolportconntrackfailing

  - name: a failed write fires, unless the next one works
    interval: 1m
    input_series:
      - { series: 'poolport_snapshot_writes_total{instance="bad", result="failure"}', values: 0 1x30 }
      - { series: 'poolport_snapshot_writes_total{instance="bad", result="success"}', values: 1x30 }
      - { series: 'poolport_snapshot_writes_total{instance="recovers", result="failure"}', values: 0 1x30 }
      - { series: 'poolport_snapshot_writes_total{instance="recovers", result="success"}', values: 1 1 2x30 }
    alert_rule_test:
      - { alertname: PoolportSnapshotNotSaved, eval_time: 4m, exp_alerts: [] }
      - alertname: PoolportSnapshotNotSaved
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad }
            exp_annotations:
              summary: bad cannot save its snapshot, so an offline reboot would bring back old decisions.
              runbook: docs/runbook.md#poolportsnapshotnotsaved

  - name: refused writes fire, except on an offline node
    interval: 1m
    input_series:
      - { series: 'poolport_api_writes_total{instance="bad", kind="published", result="failure"}', values: 0+1x30 }
      - { series: 'poolport_offline{instance="bad"}', values: 0x30 }
      - { series: 'poolport_api_writes_total{instance="offline", kind="published", result="failure"}', values: 0+1x30 }
      - { series: 'poolport_offline{instance="offline"}', values: 1x30 }
      - { series: 'poolport_api_writes_total{instance="good", kind="event", result="failure"}', values: 0+1x30 }
    alert_rule_test:
      - { alertname: PoolportPublishingFailing, eval_time: 10m, exp_alerts: [] }
      - alertname: PoolportPublishingFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad }
            exp_annotations:
              summary: bad cannot tell pods which ports they were given.
              runbook: docs/runbook.md#poolportpublishingfailing

  - name: a full range fires, a clash does not
    interval: 1m
    input_series:
      - { series: 'poolport_refused_claims{instance="bad", reason="range_full"}', values: 2x30 }
      - { series: 'poolport_refused_claims{instance="good", reason="range_full"}', values: 0x30 }
      - { series: 'poolport_refused_claims{instance="good", reason="clash"}', values: 1x30 }
    alert_rule_test:
      - { alertname: PoolportPublishRangeFull, eval_time: 4m, exp_alerts: [] }
      - alertname: PoolportPublishRangeFull
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad, reason: range_full }
            exp_annotations:
              summary: bad has no free port left to publish.
              runbook: docs/runbook.md#poolportpublishrangefull

  - name: a clash fires once for its pool, a node in no pool does not
    interval: 1m
    input_series:
      - { series: 'poolport_refused_claims{instance="a", reason="clash"}', values: 1x30 }
      - { series: 'poolport_node_info{instance="a", pool="hangzhou"}', values: 1x30 }
      - { series: 'poolport_refused_claims{instance="b", reason="clash"}', values: 1x30 }
      - { series: 'poolport_node_info{instance="b", pool="hangzhou"}', values: 1x30 }
      - { series: 'poolport_refused_claims{instance="cloud", reason="no_pool"}', values: 1x30 }
      - { series: 'poolport_node_info{instance="cloud"}', values: 1x30 }
    alert_rule_test:
      - { alertname: PoolportClaimRefused, eval_time: 10m, exp_alerts: [] }
      - alertname: PoolportClaimRefused
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, pool: hangzhou, reason: clash }
            exp_annotations:
              summary: A Service or pod did not get its port in pool "hangzhou" (clash).
              runbook: docs/runbook.md#poolportclaimrefused

  - name: an error fires once for the fleet, a warning does not
    interval: 1m
    input_series:
      - { series: 'poolport_annotation_problems{instance="a", severity="error"}', values: 0x20 1x30 }
      - { series: 'poolport_annotation_problems{instance="b", severity="error"}', values: 0x20 1x30 }
      - { series: 'poolport_annotation_problems{instance="a", severity="warning"}', values: 1x50 }
    alert_rule_test:
      - { alertname: PoolportInvalidAnnotation, eval_time: 20m, exp_alerts: [] }
      - alertname: PoolportInvalidAnnotation
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: A Service or pod has an annotation that poolport cannot read.
              runbook: docs/runbook.md#poolportinvalidannotation

  - name: a pool left observing fires after a day
    interval: 1m
    input_series:
      - { series: 'poolport_node_info{instance="a", pool="hangzhou", mode="observe"}', values: 1x1500 }
      - { series: 'poolport_node_info{instance="b", pool="beijing", mode="enforce"}', values: 1x1500 }
    alert_rule_test:
      - { alertname: PoolportNotEnforcing, eval_time: 23h, exp_alerts: [] }
      - alertname: PoolportNotEnforcing
        eval_time: 25h
        exp_alerts:
          - exp_labels: { severity: info, pool: hangzhou, mode: observe }
            exp_annotations:
              summary: Pool "hangzhou" has had nodes in mode observe for a day. They close no port.
              runbook: docs/runbook.md#poolportnotenforcing

  - name: a stuck sync fires, unless the alert for failing syncs covers it
    interval: 1m
    input_series:
      - { series: 'poolport_sync_lag_seconds{instance="bad"}', values: 0+60x10 }
      - { series: 'poolport_sync_lag_seconds{instance="busy"}', values: 2x10 }
      - { series: 'poolport_sync_lag_seconds{instance="failing"}', values: 0+60x10 }
      - { series: 'poolport_sync_failing{instance="failing"}', values: 1x10 }
    alert_rule_test:
      - { alertname: PoolportSyncLagging, eval_time: 1m, exp_alerts: [] }
      - alertname: PoolportSyncLagging
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, instance: bad }
            exp_annotations:
              summary: A change has not reached the kernel on bad, though no sync has failed.
              runbook: docs/runbook.md#poolportsynclagging
      - alertname: PoolportSyncFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, instance: failing }
            exp_annotations:
              summary: failing cannot program nftables, so its ports no longer follow the cluster.
              runbook: docs/runbook.md#poolportsyncfailing

  - name: a node that cannot report fires, unless it is offline
    interval: 1m
    input_series:
      - { series: 'poolport_report_failing{instance="bad"}', values: 1x30 }
      - { series: 'poolport_report_failing{instance="away"}', values: 1x30 }
      - { series: 'poolport_offline{instance="away"}', values: 1x30 }
      - { series: 'poolport_offline{instance="bad"}', values: 0x30 }
    alert_rule_test:
      - { alertname: PoolportCannotReport, eval_time: 10m, exp_alerts: [] }
      - alertname: PoolportCannotReport
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad }
            exp_annotations:
              summary: bad cannot write its PortReport, so nobody can confirm what it exposes.
              runbook: docs/runbook.md#poolportcannotreport

  - name: a bad policy fires once for the fleet
    interval: 1m
    input_series:
      - { series: 'poolport_policy_problems{instance="a"}', values: 1x30 }
      - { series: 'poolport_policy_problems{instance="b"}', values: 1x30 }
    alert_rule_test:
      - { alertname: PoolportInvalidPolicy, eval_time: 2m, exp_alerts: [] }
      - alertname: PoolportInvalidPolicy
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: Part of a PortPolicy cannot be read, and allows nothing.
              runbook: docs/runbook.md#poolportinvalidpolicy

  - name: a long fallback fires once for its pool, a short one does not
    interval: 1m
    input_series:
      - { series: 'poolport_services_fallen_back{instance="a"}', values: 1x30 }
      - { series: 'poolport_services_fallen_back{instance="b"}', values: 2x30 }
      - { series: 'poolport_services_fallen_back{instance="recovers"}', values: 1x10 0x20 }
      - { series: 'poolport_node_info{instance="a", pool="bad"}', values: 1x30 }
      - { series: 'poolport_node_info{instance="b", pool="bad"}', values: 1x30 }
      - { series: 'poolport_node_info{instance="recovers", pool="good"}', values: 1x30 }
    alert_rule_test:
      - { alertname: PoolportFallenBack, eval_time: 10m, exp_alerts: [] }
      - alertname: PoolportFallenBack
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, pool: bad }
            exp_annotations:
              summary: A Service in pool "bad" is served by a fallback tier.
              runbook: docs/runbook.md#poolportfallenback

  - name: a pool with no backend fires once, a rollout does not
    interval: 1m
    input_series:
      - { series: 'poolport_services_without_backends{instance="a"}', values: 1x30 }
      - { series: 'poolport_services_without_backends{instance="b"}', values: 2x30 }
      - { series: 'poolport_services_without_backends{instance="recovers"}', values: 1x10 0x20 }
      - { series: 'poolport_node_info{instance="a", pool="bad"}', values: 1x30 }
      - { series: 'poolport_node_info{instance="b", pool="bad"}', values: 1x30 }
      - { series: 'poolport_node_info{instance="recovers", pool="good"}', values: 1x30 }
    alert_rule_test:
      - { alertname: PoolportNoBackends, eval_time: 10m, exp_alerts: [] }
      - alertname: PoolportNoBackends
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, pool: bad }
            exp_annotations:
              summary: A Service has no backend for pool "bad", and refuses its clients there.
              runbook: docs/runbook.md#poolportnobackends
