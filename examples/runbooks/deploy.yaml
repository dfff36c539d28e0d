# The balancer `lb` is nginx, with `upstream web { include /etc/nginx/web.d/*.conf; }`.
# Each release is a folder of `releases`, beside this file, and brings its own `restart`.
description: Roll a release out to the web servers, with no failed request
params:
  version: {type: string, pattern: '^\d+\.\d+\.\d+$', description: The release to deploy}
alias: group:web
canary: 1
concurrency: 2
lock: deploy-web
steps:
  - name: previous
    run: readlink app/current
  - name: upload
    tool: task_transfer
    arguments: {direction: upload, local: "releases/{{ params.version }}", remote: "app/{{ params.version }}", sync: true}
  - name: drain
    alias: lb
    sudo: true
    env: {ADDRESS: "{{ server.host }}:{{ server.vars.app_port }}"}
    # nginx takes a moment to read its files again, and to finish the requests under way.
    run: echo "server $ADDRESS down;" >"/etc/nginx/web.d/$CONVOI_SERVER.conf" && nginx -s reload && sleep 2
    undo: echo "server $ADDRESS;" >"/etc/nginx/web.d/$CONVOI_SERVER.conf" && nginx -s reload
  - name: switch
    env: {OLD: "{{ steps.previous.stdout }}", PORT: "{{ server.vars.app_port }}"}
    run: ln -sfn "$PARAM_VERSION" app/current && app/current/restart
    undo: ln -sfn "$OLD" app/current && app/current/restart
  - name: health
    env: {PORT: "{{ server.vars.app_port }}"}
    run: curl -fsS "http://127.0.0.1:$PORT/health"
    until: {every: 0.5s, timeout: 10s, successes: 3}
  - name: enable
    alias: lb
    sudo: true
    env: {ADDRESS: "{{ server.host }}:{{ server.vars.app_port }}"}
    run: echo "server $ADDRESS;" >"/etc/nginx/web.d/$CONVOI_SERVER.conf" && nginx -s reload

    # With `rollback: all`, a server that had completed is drained before it is switched back.
    undo: echo "server $ADDRESS down;" >"/etc/nginx/web.d/$CONVOI_SERVER.conf" && nginx -s reload && sleep 2
