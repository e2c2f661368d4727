services:
  billing:
    image: shop/billing:${REGION:-none}
    volumes: [./invoices:/invoices]
