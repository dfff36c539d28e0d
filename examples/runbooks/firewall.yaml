# The new rules are loaded before they are saved, so that a reboot also brings the old ones back.
description: Open exactly these TCP ports, and go back to the old rules if that locks Convoi out
params:
  ports: {type: string, pattern: '^\d+(,\d+)*$', description: 'The ports to open, as in 22,443'}
alias: group:web
concurrency: 1
steps:
  - name: write
    tool: file_write
    arguments:
      path: /etc/nftables.new
      sudo: true
      mode: "0644"
      validate: nft --check --file %s
      content: |
        flush ruleset
        table inet filter {
          chain input {
            type filter hook input priority filter; policy drop;
            iif lo accept
            ct state established,related accept
            meta l4proto { icmp, ipv6-icmp } accept
            tcp dport { {{ params.ports }} } accept
          }
        }
    undo: rm -f /etc/nftables.new
  - name: load
    sudo: true
    run: nft --file /etc/nftables.new
    revert: {cmd: nft --file /etc/nftables.conf, within: 60s}
  - name: save
    sudo: true
    run: mv /etc/nftables.new /etc/nftables.conf
