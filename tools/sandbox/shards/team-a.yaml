selector:
  namespaces: [team-a]
allowedHosts: ["*.team-a.example.com"]
