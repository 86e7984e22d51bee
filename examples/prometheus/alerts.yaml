# Example rules for Prometheus. Every server reports the gauges of the whole fleet, so those take max().
groups:
  - name: trueup
    rules:
      - alert: TrueupHasNoLeader
        expr: max(trueup_leader) == 0 or absent(trueup_leader)
        for: 2m
        labels: { severity: critical }
        annotations: { summary: No server compiles catalogs or drives rollouts. }
      - alert: TrueupStoreIsAway
        expr: trueup_store_up == 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} can't use its store. Its /readyz has the cause." }
      - alert: TrueupStoreKeepsFailing
        expr: changes(trueup_store_up[30m]) > 5
        labels: { severity: warning }
        annotations: { summary: "The store of {{ $labels.instance }} fails again and again. Its log has the causes." }
      - alert: TrueupLogIsUnwritable
        expr: trueup_fault{code="log-unwritable"} == 1 or increase(trueup_log_lines_dropped_total[15m]) > 0
        for: 2m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} can't write its log. Its /readyz has the cause." }
      - alert: TrueupDiskFillsUp
        expr: predict_linear(trueup_data_folder_free_bytes[6h], 86400) < 0 or trueup_data_folder_free_bytes < 500e6
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "The data folder of {{ $labels.instance }} is nearly full, or will be within a day." }
      - alert: TrueupHostsFail
        expr: max(trueup_hosts{state="failed"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "{{ $value }} hosts fail. See trueup status." }
      - alert: TrueupHostsAreOffline
        expr: max(trueup_hosts_connected) < 0.9 * sum(max by (state) (trueup_hosts))
        for: 10m
        labels: { severity: warning }
        annotations: { summary: More than a tenth of the fleet is offline. }
      - alert: TrueupHostsAreAhead
        expr: max(trueup_hosts{state="ahead"}) > 0 or max(trueup_restored) > 0
        for: 5m
        labels: { severity: critical }
        annotations: { summary: The store has lost history. Hosts get no catalog until they are resynced. }
      - alert: TrueupDriftStays
        expr: max(trueup_hosts_with_drift) > 0
        for: 1h
        labels: { severity: warning }
        annotations: { summary: "{{ $value }} hosts have drift that is not repaired. See trueup drift." }
      - alert: TrueupWorkIsBlocked
        expr: max(trueup_blocked_entries) > 0
        for: 6h
        labels: { severity: info }
        annotations: { summary: Some policies can't go to their hosts. See trueup blocked. }
      - alert: TrueupRolloutFailed
        expr: sum(increase(trueup_events_total{type="rollout.failed"}[15m])) > 0
        labels: { severity: critical }
        annotations: { summary: A rollout failed. See trueup history. }
      - alert: TrueupCheckpointsAreRefused
        expr: sum(rate(trueup_checkpoints_total{verdict=~"stale|gap"}[10m])) > 0.1 * sum(rate(trueup_checkpoints_total[10m]))
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "Many checkpoints come out of order, which points to connections that keep breaking." }
      - alert: TrueupConvergesSlowly
        expr: histogram_quantile(0.95, sum by (le) (rate(trueup_convergence_duration_seconds_bucket[30m]))) > 300
        for: 15m
        labels: { severity: warning }
        annotations: { summary: One catalog in twenty takes over five minutes to converge. }
      - alert: TrueupWebhookFails
        expr: max(trueup_webhooks_failing) > 0
        for: 30m
        labels: { severity: warning }
        annotations: { summary: A receiver does not take its events. See trueup webhook list. }
