// The server's packages: what npm would install, with a Node and a compiled SQLite. They also serve as the CLI's.
import { readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { storeFormat as currentFormat } from '@trueup/server/store/migrations/migrations';
import { carriedNode } from './carried-node.ts';
import type { Entry, PackageDescription } from './description.ts';
import { libraryLicences, nodeLicence, ownLicence } from './licences.ts';
import { inProject } from './tools.ts';

export interface ServerOptions {
  version: string;
  /** Default: the one that runs this code. */
  node?: string;
  /** The native part of better-sqlite3. Default: the one that npm installed. */
  sqlite?: string;
  storeFormat?: number;
}

const home = '/usr/lib/trueup-server';
const addon = 'node_modules/better-sqlite3/build/Release/better_sqlite3.node';

/** better-sqlite3 is the one library that isn't bundled. It finds its native part through the other two. */
const folders = [
  'bin',
  'dist',
  'examples/demo',
  'node_modules/better-sqlite3/lib',
  'node_modules/bindings',
  'node_modules/file-uri-to-path',
];

const textOf = (file: string): string => readFileSync(inProject(file), 'utf8');

function filesUnder(folder: string): string[] {
  return readdirSync(inProject(folder), { withFileTypes: true }).flatMap((entry) => {
    const file = path.join(folder, entry.name);
    return entry.isDirectory() ? filesUnder(file) : [file];
  });
}

export function serverPackage(options: ServerOptions): PackageDescription {
  const { version, node = carriedNode(), sqlite = inProject(addon), storeFormat = currentFormat } = options;
  const copied = ['package.json', 'node_modules/better-sqlite3/package.json', ...folders.flatMap(filesUnder)];
  const licences = [ownLicence(), nodeLicence(), textOf('dist/LICENSES'), libraryLicences([inProject('.')])];
  const hook = (name: string): string =>
    textOf(`packaging/server/${name}.sh`).replaceAll('@STORE_FORMAT@', String(storeFormat));
  // systemd would find a "trueup" that npm left in /usr/local/bin first.
  const unit = textOf('packaging/trueup-server.service')
    .replace('ExecStart=trueup ', `ExecStart=${home}/bin/node ${home}/bin/trueup `)
    .replace(/^# Copy to .*\n/, '');
  return {
    name: 'trueup-server',
    version,
    summary: 'Keeps a fleet of Linux machines in the state that its operators declared',
    details:
      'The control server with its dashboard, and the "trueup" command. It carries its\n' +
      'own Node runtime. Set its address in /etc/default/trueup-server, and run\n' +
      '"systemctl enable --now trueup-server".',
    home,
    files: {
      ...Object.fromEntries(copied.map((file): [string, Entry] => [`${home}/${file}`, { copy: inProject(file) }])),
      [`${home}/${addon}`]: { copy: sqlite, isProgram: true },
      // Under SELinux, only a program in a folder called bin starts as an ordinary service.
      [`${home}/bin/node`]: { copy: node, isProgram: true },
      [`${home}/LICENSES`]: { text: licences.join('\n') },
      [`${home}/default-settings`]: { copy: inProject('packaging/server/default-settings') },
      [`${home}/store-format`]: { text: `${storeFormat}\n` },
      '/usr/bin/trueup': { copy: inProject('packaging/server/trueup'), isProgram: true },
      '/usr/lib/systemd/system/trueup-server.service': { text: unit },
    },
    depends: [],
    hooks: {
      beforeInstall: hook('before-install'),
      afterInstall: hook('after-install'),
      beforeRemove: hook('before-remove'),
      afterRemove: hook('after-remove'),
      purge: 'rm -f /etc/default/trueup-server\n',
    },
  };
}
