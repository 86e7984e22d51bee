# The package doesn't own the settings, so dpkg never asks about a file that was there before. They may hold a password.
[ -e /etc/default/trueup-server ] || install -D -m 600 /usr/lib/trueup-server/default-settings /etc/default/trueup-server

if grep -qs '^ExecStart=trueup ' /etc/systemd/system/trueup-server.service; then
  echo '/etc/systemd/system/trueup-server.service was copied there, and hides the unit of this package. To replace it:' >&2
  echo '  rm /etc/systemd/system/trueup-server.service && systemctl reenable trueup-server' >&2
fi
if [ -e /usr/local/bin/trueup ]; then
  echo '/usr/local/bin/trueup hides the one of this package. If npm put it there: npm uninstall --global trueup' >&2
fi

pin=/etc/systemd/system/trueup-server.service.d/previous-release.conf
if [ -e "$pin" ]; then
  echo 'The server stays on its previous release, because this one has another format of the store. To move on,' >&2
  echo 'run "trueup backup FILE", and "systemctl stop trueup-server" on every server. Then, on each:' >&2
  echo "  rm -r $pin /usr/lib/trueup-server-previous" >&2
  echo '  systemctl daemon-reload && systemctl start trueup-server' >&2
fi

# A failure would leave the package half installed, and the unit has no deadline for its start.
if [ -d /run/systemd/system ]; then
  { systemctl daemon-reload && timeout 600 systemctl try-restart trueup-server.service; } ||
    echo 'The server has not started. See "journalctl -u trueup-server".' >&2
fi
