import { realpathSync } from 'node:fs';
import path from 'node:path';
import { releasesHome } from './releases.ts';

/** The file that this agent was loaded from. Only the bundle, which is CommonJS, has one. */
export function ownBundle(): string | undefined {
  return typeof __filename === 'string' ? realpathSync(__filename) : undefined;
}

/** The installed release that this process runs, if systemd started it as the service. */
export function ownRelease(): string | undefined {
  const folder = path.dirname(ownBundle() ?? '');
  return process.env.INVOCATION_ID && path.dirname(folder) === releasesHome ? path.basename(folder) : undefined;
}
