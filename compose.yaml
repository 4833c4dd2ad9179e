services:
  minionry:
    build: .
    init: true
    restart: unless-stopped
    ports:
      - "127.0.0.1:${MINIONRY_PORT:-9042}:9042"
    environment:
      HOST_WORKSPACE_ROOT: ${HOST_WORKSPACE_ROOT:-~/src}
      HOST_HOME: ${HOST_HOME:-${HOME:-${USERPROFILE:-}}}
      # Passed on only if they are set.
      ANTHROPIC_API_KEY:
      OPENAI_API_KEY:
    volumes:
      - type: bind
        source: ${HOST_WORKSPACE_ROOT:-~/src}
        target: /workspace
        bind:
          create_host_path: false # Docker would make a missing folder, and give it to root
      - state:/state

volumes:
  state:
