// Builds the agent's .deb and tarball into release/.
import { mkdirSync } from 'node:fs';
import path from 'node:path';
import { codeOf, messageOf } from '@trueup/shared/errors';
import { productVersion } from '@trueup/shared/version';
import { buildDeb, buildTarball } from '../packaging/agent-packages.ts';

const options = { bundle: 'dist/trueup-agent.cjs', version: productVersion, outDir: 'release', level: 6 };

mkdirSync(options.outDir, { recursive: true });
for (const result of await Promise.allSettled([buildTarball(options), buildDeb(options)])) {
  if (result.status === 'fulfilled') console.log(path.relative('.', result.value));
  else {
    const hint = codeOf(result.reason) === 'ENOENT' ? ' (it needs tar, gzip and dpkg-deb)' : '';
    console.error(`A package was not built: ${messageOf(result.reason)}${hint}`);
    process.exitCode = 1;
  }
}
