import { startFleet } from '../support/fleet.ts';
import { writeFiles } from '../support/trueup-command.ts';

export const file = (name, content, rest = {}) => ({ type: 'file', name, content, ...rest });
export const everywhere = (...resources) => ({ target: 'all', resources });

/** Web hosts, and a site in the folder where `trueup` runs. */
export async function startWebHosts(names: string[]) {
  const fleet = await startFleet({
    hosts: Object.fromEntries(names.map((name) => [name, { role: 'web' }])),
    serverFlags: ['--gate-window', '40', '--heartbeat', '20s'],
  });
  const declare = (site) => writeFiles(fleet.folder, { 'site/site.json': JSON.stringify(site, null, 1) });
  return {
    ...fleet,
    declare,
    apply(site, ...flags) {
      declare(site);
      return fleet.trueup.text('apply', 'site', '--yes', '--wait', ...flags);
    },
  };
}
