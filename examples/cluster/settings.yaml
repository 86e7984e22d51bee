data:
  domain: cluster.example
  network: 10.20.0.0/16
  dns: { server: ns1.cluster.example, key_name: trueup, reverse_zone: 20.10.in-addr.arpa }
  packages:
    debian: [openssh-server, openmpi-bin, nfs-common, chrony]
    redhat: [openssh-server, openmpi, nfs-utils, chrony]
  # What nodes may reach on each other: services, ports and ranges.
  open_ports: [ssh, nfs, 6818/tcp, 60001-63000/tcp]

groups:
  nodes: { labels: { role: node } }
  head: { labels: { role: head } }
  cluster: { groups: [head, nodes] }
