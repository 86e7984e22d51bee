if [ -d /run/systemd/system ]; then
  systemctl stop trueup-server.service || true
fi
rm -f /etc/systemd/system/multi-user.target.wants/trueup-server.service
