# A policy is stored and sent whole, so these are split by what they depend on.
policies:
  # One body for each OS family.
  packages:
    target: cluster
    resources:
      - { type: package, for_each: "{{ data.packages[facts.os.family] }}", name: "{{ item }}" }

  # One body for all hosts. Any of them can log in to any other as "hpc". As root, that key can only ask for the load.
  ssh:
    target: cluster
    resources:
      - { type: user, name: hpc, home: /home/hpc, shell: /bin/bash }
      - { type: directory, name: /home/hpc/.ssh, owner: hpc, mode: "0700" }
      - type: file
        name: /home/hpc/.ssh/id_ed25519
        content: "{{ secret('cluster-key') | trim }}\n"
        owner: hpc
        mode: "0600"
      - type: authorized_key
        name: cluster key
        user: hpc
        key: "{{ secret('cluster-key-public') | trim }}"
      - type: authorized_key
        name: cluster key, for the load
        user: root
        key: "{{ secret('cluster-key-public') | trim }}"
        options: [restrict, 'from="{{ data.network }}"', 'command="cat /proc/loadavg"']
      - type: line
        for_each: { StrictHostKeyChecking: accept-new, ServerAliveInterval: 30 }
        name: "ssh {{ item.key }}"
        path: /home/hpc/.ssh/config
        line: "{{ item.key }} {{ item.value }}"
        match: "^{{ item.key }} "
        create: true

  # One body for all hosts. If it cuts a host off from the server, that host takes it back.
  firewall:
    target: nodes
    confirm_within: 2m
    resources:
      - { type: firewall, name: within the cluster, ports: "{{ data.open_ports }}", from: "{{ data.network }}" }
      - { type: firewall, name: the rest, action: drop }

  # One large body for all hosts, made again when one joins or leaves. Keep whatever differs by host out of it.
  hosts-file:
    target: cluster
    resources:
      - type: block
        name: cluster
        path: /etc/hosts
        content: |
          {% for member in fleet('cluster') | selectattr('facts.network.ipv4', 'defined') %}
          {{ member.facts.network.ipv4 }} {{ member.name }}.{{ data.domain }} {{ member.name }}
          {% endfor %}

  # A small body for each host.
  identity:
    target: nodes
    resources:
      - type: file
        name: /etc/cluster/node.conf
        content: |
          NodeName={{ host.name }}.{{ data.domain }}
          CPUs={{ facts.cpu.count }}
