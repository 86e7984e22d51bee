data:
  domain: shop.example
  ports: { public: 443, back_end: 8080 }
  max_connections: 2000
  document_root: /srv/shop/public
  # Who may log in to the web hosts as "deploy", such as `alice: ssh-ed25519 AAAA… alice@laptop`.
  deploy_keys: {}

groups:
  web: { labels: { role: web } }
  balancers: { labels: { role: balancer } }

rollout:
  canary: 1 # for each policy that changes, so each tier has its own
  batch: 25%
  soak: 30s
  on_failure: rollback
  inputs: staged # a change that comes through fleet(), such as a web host's address, gets a canary too
