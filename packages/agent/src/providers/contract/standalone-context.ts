import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { systemClock } from '@trueup/shared/clock';
import { sha256 } from '@trueup/shared/digest';
import { silentLog } from '@trueup/shared/log';
import { createRunCommand } from '../../host/run-command.ts';
import type { Blobs, ProviderContext } from '../provider.ts';

function blobsIn(folder: string): Blobs {
  return {
    pathOf: (digest) => join(folder, digest),
    async keep(content) {
      const bytes = content instanceof Uint8Array ? content : readFileSync(content.realPath);
      const digest = sha256(bytes);
      mkdirSync(folder, { recursive: true, mode: 0o700 });
      writeFileSync(join(folder, digest), bytes);
      return { digest, size: bytes.length };
    },
  };
}

/** For driving a provider without an engine. Nothing else is managed or planned, and its blobs are not durable. */
export function standaloneContext({ root, stateDir }: { root: string; stateDir: string }): ProviderContext {
  return {
    root,
    stateDir,
    run: createRunCommand({ root }),
    blobs: blobsIn(join(stateDir, 'blobs')),
    clock: systemClock,
    log: silentLog,
    manages: () => false,
    declared: () => [],
    blocked: () => [],
    planned: () => false,
    signal: new AbortController().signal,
  };
}
