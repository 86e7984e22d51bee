# Who the hosts are, and the values that differ between them.

data:
  domain: shop.example.test
  nginx: { workers: 2, connections: 1024 }
  shop: { port: 8080, greeting: Welcome to the shop }

groups:
  web:
    labels: { role: web }
    data:
      nginx: { workers: 4 }
  balancers:
    labels: { role: balancer }

hosts:
  web-2:
    data:
      shop: { port: 8081 }
