// The agent's packages. Each carries a Node of its own.
import { carriedNode } from './carried-node.ts';
import type { Output, PackageDescription } from './description.ts';
import { writeDeb } from './formats/deb.ts';
import { writeRpm } from './formats/rpm.ts';
import { writeTarball } from './formats/tarball.ts';
import { libraryLicences, nodeLicence, ownLicence } from './licences.ts';
import { inProject } from './tools.ts';

export interface AgentOptions {
  bundle: string;
  /** Default: the one that runs this code. */
  node?: string;
  version: string;
}

const home = '/usr/lib/trueup-agent';

/** A server may have been given the same folder, or one inside it. Its store and keys must stay. */
const purge = `if [ -n "$(find /var/lib/trueup/ -name master.key 2>/dev/null)" ]; then
  cd /var/lib/trueup
  rm -rf identity.json proxy.json decommissioned.json journal journal.before-upgrade* blobs providers running lock
else
  rm -rf /var/lib/trueup
fi
`;

export function agentPackage({ bundle, node = carriedNode(), version }: AgentOptions): PackageDescription {
  const licences = [ownLicence(), nodeLicence(), libraryLicences([inProject('packages/agent')])];
  return {
    name: 'trueup-agent',
    version,
    summary: 'Keeps this machine in the state that a Trueup server declares',
    details: 'It carries its own Node runtime. To join a server, run\n"trueup-agent install --join TOKEN".',
    home,
    files: {
      [`${home}/node`]: { copy: node, isProgram: true },
      [`${home}/trueup-agent.cjs`]: { copy: bundle },
      [`${home}/trueup-agent`]: { copy: inProject('packaging/agent/trueup-agent'), isProgram: true },
      [`${home}/LICENSES`]: { text: licences.join('\n') },
      '/usr/bin/trueup-agent': { link: '../lib/trueup-agent/trueup-agent' },
    },
    depends: ['util-linux'],
    // An upgrade needs no hook: the running agent notices the new files, and restarts when it is at rest.
    hooks: { beforeRemove: `${home}/trueup-agent uninstall >/dev/null\n`, purge },
  };
}

export const buildDeb = (options: AgentOptions & Output) => writeDeb(agentPackage(options), options);
export const buildRpm = (options: AgentOptions & Output) => writeRpm(agentPackage(options), options);
export const buildTarball = (options: AgentOptions & Output) => writeTarball(agentPackage(options), options);
