gateway:
  enabled: true
  className: traefik
redis:
  enabled: true
