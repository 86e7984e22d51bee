if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
fi
if [ -d /var/lib/private/trueup-server ]; then
  echo 'The store and the keys stay in /var/lib/private/trueup-server. Delete that folder if you no longer need them.'
fi
