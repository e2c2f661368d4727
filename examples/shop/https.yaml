# Serves the shop at https://$SHOP_HOST, with a certificate from Let's Encrypt, in place of its port.
services:
  proxy:
    ports: !reset []
    x-baton:
      routes: [{ host: "${SHOP_HOST:?name the shop's host}", port: 80, tls: auto }]
