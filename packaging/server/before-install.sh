# A running server is restarted into this release. If that could migrate its store, there would be no way back and no
# backup. So nothing is touched then, and the server goes on running.
if [ -d /run/systemd/system ] && [ "$(cat /usr/lib/trueup-server/store-format 2>/dev/null)" != @STORE_FORMAT@ ]; then
  case $(systemctl show --value --property ActiveState trueup-server.service) in
  inactive | failed) ;;
  *)
    echo 'trueup-server is running, and its store may have another format than this release uses.' >&2
    echo 'Run "trueup backup FILE", and "systemctl stop trueup-server" on every server. Then install again.' >&2
    exit 1
    ;;
  esac
fi
