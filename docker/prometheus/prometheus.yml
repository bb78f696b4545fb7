rule_files: [alerts.yml]
# To pass alerts on:
# alerting: {alertmanagers: [{static_configs: [{targets: ["localhost:9093"]}]}]}

scrape_configs:
  - job_name: densio  # alerts.yml knows it by this name
    scrape_interval: 15s
    static_configs:
      - targets: ["localhost:8000"]
    # If the server has tokens:
    # authorization: {credentials_file: densio-read-token}
