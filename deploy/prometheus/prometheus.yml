global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: spikeline
    static_configs:
      - targets: ["127.0.0.1:5572"]
    # For a daemon with keys: a file that holds only the token from client.toml.
    # authorization:
    #   credentials_file: spikeline.token
