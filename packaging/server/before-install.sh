# A running server is restarted after an upgrade. A release with another format would then migrate the store, with no
# backup and no way back. Refusing it would stop every unattended upgrade of the machine. So the unit is pinned to a
# copy of the release that it runs, until the operator moves on.
pin=/etc/systemd/system/trueup-server.service.d/previous-release.conf
format=$(cat /usr/lib/trueup-server/store-format 2>/dev/null || true)
if [ -d /run/systemd/system ] && [ "$format" != @STORE_FORMAT@ ] && [ ! -e "$pin" ]; then
  case $(systemctl show --value --property ActiveState trueup-server.service) in
  inactive | failed) ;;
  *)
    # No package installed that server, so there is nothing to copy. A first install is never an unattended upgrade.
    if [ -z "$format" ]; then
      echo 'trueup-server is running, and its store may have another format than this release uses.' >&2
      echo 'Run "trueup backup FILE", and "systemctl stop trueup-server" on every server. Then install again.' >&2
      exit 1
    fi
    rm -rf /usr/lib/trueup-server-previous
    cp -al /usr/lib/trueup-server /usr/lib/trueup-server-previous
    mkdir -p "$(dirname "$pin")"
    printf '[Service]\nBindReadOnlyPaths=/usr/lib/trueup-server-previous:/usr/lib/trueup-server\n' >"$pin"
    ;;
  esac
fi
