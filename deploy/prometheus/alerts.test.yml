# In each case the instance "faulty" must raise the alert, and the others must not.
rule_files: [alerts.yml]
evaluation_interval: 5s

tests:
  - interval: 5s
    input_series:
      - {series: 'up{instance="faulty",job="spikeline"}', values: 1x12 0x11}
      - {series: 'up{instance="blip",job="spikeline"}', values: 1x22 0 0}
      - {series: 'up{instance="other",job="node"}', values: 0x24}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SpikelineDown",alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{instance="faulty"}', value: 1}]

  - interval: 5s
    input_series:
      - {series: 'spikeline_uptime_seconds{instance="faulty"}', values: 900+5x12 1+5x11}
      - {series: 'spikeline_uptime_seconds{instance="steady"}', values: 1+5x24}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SpikelineRestarted",alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{instance="faulty"}', value: 1}]

  - interval: 5s
    input_series:
      - {series: 'spikeline_recording{instance="faulty"}', values: 0x24}
      - {series: 'spikeline_recording_enabled{instance="faulty"}', values: 1x24}
      - {series: 'spikeline_recording{instance="recording"}', values: 1x24}
      - {series: 'spikeline_recording_enabled{instance="recording"}', values: 1x24}
      - {series: 'spikeline_recording{instance="disabled"}', values: 0x24}
      - {series: 'spikeline_recording_enabled{instance="disabled"}', values: 0x24}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SpikelineNotRecording",alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{instance="faulty"}', value: 1}]

  - interval: 5s
    input_series:
      - {series: 'spikeline_recording_lost_messages_total{instance="faulty"}', values: 0x12 1x11}
      - {series: 'spikeline_recording_lost_messages_total{instance="long_ago"}', values: 40x24}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SpikelineRecordingIncomplete",alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{instance="faulty"}', value: 1}]

  - interval: 5s
    input_series:
      - {series: 'spikeline_recording_free_bytes{instance="faulty"}', values: 2e9x24}
      - {series: 'spikeline_recording{instance="faulty"}', values: 1x24}
      - {series: 'spikeline_recording_free_bytes{instance="roomy"}', values: 3e9x24}
      - {series: 'spikeline_recording{instance="roomy"}', values: 1x24}
      - {series: 'spikeline_recording_free_bytes{instance="disabled"}', values: 0x24}
      - {series: 'spikeline_recording{instance="disabled"}', values: 0x24}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SpikelineDiskLow",alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{instance="faulty"}', value: 1}]

  - interval: 5s
    input_series:
      - {series: 'spikeline_calibrated{instance="faulty"}', values: 0x24}
      - {series: 'spikeline_calibration_id{instance="faulty"}', values: 3x24}
      - {series: 'spikeline_flowing{instance="faulty"}', values: 1x24}
      - {series: 'spikeline_calibrated{instance="fitting"}', values: 1x24}
      - {series: 'spikeline_calibration_id{instance="fitting"}', values: 3x24}
      - {series: 'spikeline_flowing{instance="fitting"}', values: 1x24}
      - {series: 'spikeline_calibrated{instance="first_block"}', values: 0x24}
      - {series: 'spikeline_calibration_id{instance="first_block"}', values: 0x24}
      - {series: 'spikeline_flowing{instance="first_block"}', values: 1x24}
      - {series: 'spikeline_calibrated{instance="idle"}', values: 0x24}
      - {series: 'spikeline_calibration_id{instance="idle"}', values: 3x24}
      - {series: 'spikeline_flowing{instance="idle"}', values: 0x24}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SpikelineCalibrationUnfit",alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{instance="faulty"}', value: 1}]

  - interval: 5s
    input_series:
      - {series: 'spikeline_recalibrate_advised{instance="faulty"}', values: 1x24}
      - {series: 'spikeline_flowing{instance="faulty"}', values: 1x24}
      - {series: 'spikeline_recalibrate_advised{instance="steady"}', values: 0x24}
      - {series: 'spikeline_flowing{instance="steady"}', values: 1x24}
      - {series: 'spikeline_recalibrate_advised{instance="idle"}', values: 1x24}
      - {series: 'spikeline_flowing{instance="idle"}', values: 0x24}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SpikelineDrifting",alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{instance="faulty"}', value: 1}]

  - interval: 5s
    input_series:
      - {series: 'spikeline_missed_deadlines_total{instance="faulty"}', values: 0+3x24}
      - {series: 'spikeline_frames_total{instance="faulty"}', values: 0+250x24}
      - {series: 'spikeline_missed_deadlines_total{instance="rare"}', values: 0+2x24}
      - {series: 'spikeline_frames_total{instance="rare"}', values: 0+250x24}
      - {series: 'spikeline_missed_deadlines_total{instance="idle"}', values: 9x24}
      - {series: 'spikeline_frames_total{instance="idle"}', values: 9x24}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SpikelineMissingDeadlines",alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{instance="faulty"}', value: 1}]

  - interval: 5s
    input_series:
      - {series: 'spikeline_recent_latency_seconds{instance="faulty",percentile="99"}', values: 0.006x24}
      - {series: 'spikeline_bin_seconds{instance="faulty"}', values: 0.02x24}
      - {series: 'spikeline_flowing{instance="faulty"}', values: 1x24}
      - {series: 'spikeline_recent_latency_seconds{instance="wide_bins",percentile="99"}', values: 0.006x24}
      - {series: 'spikeline_bin_seconds{instance="wide_bins"}', values: 0.03x24}
      - {series: 'spikeline_flowing{instance="wide_bins"}', values: 1x24}
      - {series: 'spikeline_recent_latency_seconds{instance="idle",percentile="99"}', values: 0.006x24}
      - {series: 'spikeline_bin_seconds{instance="idle"}', values: 0.02x24}
      - {series: 'spikeline_flowing{instance="idle"}', values: 0x24}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SpikelineSlow",alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{instance="faulty"}', value: 1}]

  - interval: 5s
    input_series:
      - {series: 'spikeline_predictions_total{instance="faulty",status="rejected"}', values: 0+3x24}
      - {series: 'spikeline_frames_total{instance="faulty"}', values: 0+250x24}
      - {series: 'spikeline_predictions_total{instance="rare",status="rejected"}', values: 0+2x24}
      - {series: 'spikeline_predictions_total{instance="rare",status="ok"}', values: 0+248x24}
      - {series: 'spikeline_frames_total{instance="rare"}', values: 0+250x24}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SpikelineRejecting",alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{instance="faulty"}', value: 1}]

  - interval: 5s
    input_series:
      - {series: 'spikeline_predictions_total{instance="faulty",status="degraded"}', values: 0+13x24}
      - {series: 'spikeline_frames_total{instance="faulty"}', values: 0+250x24}
      - {series: 'spikeline_predictions_total{instance="rare",status="degraded"}', values: 0+12x24}
      - {series: 'spikeline_predictions_total{instance="rare",status="ok"}', values: 0+238x24}
      - {series: 'spikeline_frames_total{instance="rare"}', values: 0+250x24}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SpikelineDegraded",alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{instance="faulty"}', value: 1}]

  - interval: 5s
    input_series:
      - {series: 'spikeline_malformed_messages_total{instance="faulty"}', values: 0x24}
      - {series: 'spikeline_ignored_messages_total{instance="faulty"}', values: 0+1x24}
      - {series: 'spikeline_malformed_messages_total{instance="once"}', values: 0x18 1x5}
      - {series: 'spikeline_ignored_messages_total{instance="once"}', values: 0x24}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SpikelineBadMessages",alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{instance="faulty"}', value: 1}]
