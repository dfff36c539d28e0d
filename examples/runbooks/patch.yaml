description: Install updates on the web servers, and reboot those that need it, one at a time
alias: group:web
concurrency: 1
lock: deploy-web
steps:
  - name: upgrade
    sudo: true
    env: {DEBIAN_FRONTEND: noninteractive}
    run: apt-get update && apt-get --yes upgrade
    timeout: 30m
  - name: needs_reboot
    run: test -e /run/reboot-required
    ok_codes: [0, 1]
  - name: reboot
    if: steps.needs_reboot.exit_code == 0
    tool: task_reboot
    arguments: {sudo: true, ready: systemctl is-system-running, timeout: 10m}
