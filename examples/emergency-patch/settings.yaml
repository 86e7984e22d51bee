data:
  # The package and its fixed version, from the advisory, by OS family and major version.
  fixes:
    debian-12: { package: libssl3, version: 3.0.15-1~deb12u1 }
    redhat-9: { package: openssl-libs, version: "1:3.2.2-6.el9_5.1" }
  restart: {}

# The services that use the library. Maps merge, so a host in two groups restarts those of both.
groups:
  web: { labels: { role: web }, data: { restart: { nginx: true } } }
  mail: { labels: { role: mail }, data: { restart: { postfix: true, dovecot: true } } }

# A rollback can't undo a package, and would leave the hole open. So a failure stops the rollout, for a person to look.
rollout: { canary: 1, batch: 25%, soak: 30s, on_failure: pause }
