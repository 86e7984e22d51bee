tasks:
  restart:
    description: Restart nginx on one host at a time, while the balancers leave that host out.
    drain: true
    batch: 1
    max_failed: 0 # a host that doesn't come back stays drained, and no other begins
    steps:
      - { type: exec, name: restart nginx, command: systemctl restart nginx }
      - { type: check, name: serves, http: "http://{{ facts.network.ipv4 }}:{{ data.ports.back_end }}/", retries: 30 }
