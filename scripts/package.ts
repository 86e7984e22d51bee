// Builds the packages of the agent and the server into release/. With --compile-sqlite, see packaging/compile-sqlite.ts.
import { mkdirSync } from 'node:fs';
import path from 'node:path';
import { parseArgs } from 'node:util';
import { messageOf } from '@trueup/shared/errors';
import { productVersion as version } from '@trueup/shared/version';
import { agentPackage } from '../packaging/agent-packages.ts';
import { compileSqlite } from '../packaging/compile-sqlite.ts';
import type { Output, PackageDescription } from '../packaging/description.ts';
import { writeDeb } from '../packaging/formats/deb.ts';
import { writeRpm } from '../packaging/formats/rpm.ts';
import { writeTarball } from '../packaging/formats/tarball.ts';
import { compareVersions, librariesOf, newest } from '../packaging/libraries.ts';
import { serverPackage } from '../packaging/server-packages.ts';
import { withScratchFolder } from '../packaging/tools.ts';

/** That of RHEL 8, the oldest system that is supported. */
const oldestGlibc = '2.28';
const output: Output = { outDir: 'release', level: 6 };
const writers = { '.tar.gz': writeTarball, '.deb': writeDeb, '.rpm': writeRpm };

function fail(message: string): void {
  console.error(message);
  process.exitCode = 1;
}

/** A format whose tool is missing doesn't keep the others from being built. */
async function build(description: PackageDescription, formats: (keyof typeof writers)[]): Promise<void> {
  await Promise.all(
    formats.map((format) =>
      writers[format](description, output).then(
        (file) => console.log(path.relative('.', file)),
        (error: unknown) => fail(`The ${format} of ${description.name} was not built: ${messageOf(error)}`),
      ),
    ),
  );
}

async function warnOfNewGlibc({ name, files }: PackageDescription): Promise<void> {
  const glibc = newest(await librariesOf(files), 'GLIBC') ?? oldestGlibc;
  if (compareVersions(glibc, oldestGlibc) <= 0) return;
  console.error(
    `${name} needs glibc ${glibc}, so it refuses to install on older systems, such as RHEL 8. ` +
      'See "Building the packages" in docs/install.md.',
  );
}

await withScratchFolder(async (scratch) => {
  const { values } = parseArgs({ options: { 'compile-sqlite': { type: 'boolean' } } });
  const agent = agentPackage({ bundle: 'dist/trueup-agent.cjs', version });
  const server = serverPackage({
    version,
    sqlite: values['compile-sqlite'] ? await compileSqlite(scratch) : undefined,
  });
  mkdirSync(output.outDir, { recursive: true });
  await build(agent, ['.tar.gz', '.deb', '.rpm']);
  await build(server, ['.deb', '.rpm']);
  for (const description of [agent, server]) await warnOfNewGlibc(description);
}).catch((error: unknown) => fail(messageOf(error)));
