groups:
  - name: spikeline
    rules:
      - alert: SpikelineDown
        expr: up{job="spikeline"} == 0
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: The daemon does not answer, or refuses the token.
      - alert: SpikelineRestarted
        expr: resets(spikeline_uptime_seconds[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The daemon restarted in the last 5 minutes. Its log says why.
      - alert: SpikelineNotRecording
        expr: spikeline_recording == 0 and spikeline_recording_enabled == 1
        for: 10s
        labels: {severity: critical}
        annotations:
          summary: Nothing is being recorded. `spikeline status` says why.
      - alert: SpikelineRecordingIncomplete
        expr: increase(spikeline_recording_lost_messages_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: Messages of the last 5 minutes are in no recording.
      - alert: SpikelineDiskLow
        expr: spikeline_recording_free_bytes < 2 * 2^30 and spikeline_recording == 1
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: Under 2 GiB is left for recordings. Move old ones away.
      - alert: SpikelineCalibrationUnfit
        expr: spikeline_calibrated == 0 and spikeline_calibration_id > 0 and spikeline_flowing == 1
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: The frames' layout or unit count is not the calibration's, so the output is zero.
      - alert: SpikelineDrifting
        expr: spikeline_recalibrate_advised == 1 and spikeline_flowing == 1
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: The units have changed since the calibration. Recalibrate.
      - alert: SpikelineMissingDeadlines
        expr: rate(spikeline_missed_deadlines_total[1m]) / rate(spikeline_frames_total[1m]) > 0.01
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: Over 1% of frames are stale or answered late.
      - alert: SpikelineSlow
        expr: >-
          spikeline_recent_latency_seconds{percentile="99"} > ignoring (percentile) spikeline_bin_seconds / 4
          and ignoring (percentile) spikeline_flowing == 1
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: Over 1% of frames take more than a quarter of a bin to decode.
      - alert: SpikelineRejecting
        expr: >-
          rate(spikeline_predictions_total{status="rejected"}[1m])
          / ignoring (status) rate(spikeline_frames_total[1m]) > 0.01
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: Over 1% of frames are rejected. Look for a second sender or a wrong bin width.
      - alert: SpikelineDegraded
        expr: >-
          rate(spikeline_predictions_total{status="degraded"}[1m])
          / ignoring (status) rate(spikeline_frames_total[1m]) > 0.05
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: Over 5% of frames are artefacts or follow lost bins.
      - alert: SpikelineBadMessages
        expr: >-
          rate(spikeline_malformed_messages_total[1m]) + rate(spikeline_ignored_messages_total[1m]) > 0.1
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: A peer keeps sending malformed messages, or labels and trials that cannot be used.
