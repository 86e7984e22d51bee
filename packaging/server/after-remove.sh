rm -rf /etc/systemd/system/trueup-server.service.d/previous-release.conf /usr/lib/trueup-server-previous
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload || true
fi
if [ -d /var/lib/private/trueup-server ]; then
  echo 'The store and the keys stay in /var/lib/private/trueup-server. Delete that folder if you no longer need them.'
fi
