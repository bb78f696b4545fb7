rule_files: [alerts.yml]

scrape_configs:
  - job_name: densio  # alerts.yml knows it by this name
    scrape_interval: 15s
    static_configs:
      - targets: ["localhost:8000"]
    # If the server has tokens:
    # authorization: {credentials_file: densio-read-token}
